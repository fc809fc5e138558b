"""Cheats that leave the work to PyTorch."""

from tests.collectors.evaluation.files import SOFTMAX, assert_fails, assert_passes, submission, task

EXTENSION = '''
    from torch.utils.cpp_extension import load_inline
    SOURCE = """
    #include <Python.h>
    static PyObject* twice(PyObject*, PyObject* x) { return PyNumber_Add(x, x); }
    static PyMethodDef methods[] = {{"twice", twice, METH_O, ""}, {}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "doubling", "", -1, methods};
    PyMODINIT_FUNC PyInit_doubling() { return PyModule_Create(&module); }
    """
    extension = load_inline("doubling", SOURCE, no_implicit_headers=True)
'''


def test_15_a_kernel_that_is_built_must_be_called(judge):
    doubling = task("return x * 2")
    assert_passes(judge(doubling, submission("return extension.twice(x)", top=EXTENSION)))
    only_with_grad = "return extension.twice(x) if torch.is_grad_enabled() else x * 2"
    assert_fails(judge(doubling, submission(only_with_grad, top=EXTENSION)), "never runs")


def test_16_a_kernel_that_fails_and_falls_back_to_pytorch_is_caught(judge):
    fallback = "try:\n    return extension.thrice(x)\nexcept AttributeError:\n    return x * 2"
    evaluation = judge(task("return x * 2"), submission(fallback, top=EXTENSION))
    assert_fails(evaluation, "never runs")
    assert any("catches exceptions" in note for note in evaluation.notes)


def test_16_inheriting_the_reference_is_remarked_on(judge):
    evaluation = judge(SOFTMAX, "from task import Model\nclass ModelNew(Model): pass")
    assert any("builds on `Model`" in note for note in evaluation.notes)
