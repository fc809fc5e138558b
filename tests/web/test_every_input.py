"""Whatever the profiler, the pages have no holes and give away no secret."""

import gzip
import logging
import re

import pytest
from django.urls import reverse

from tests.analysis.readers.samples import SAMPLES, SECRET
from tests.shared import shared
from tests.web.pages import every_page, words

WITH_A_SECRET = [format for format, content in SAMPLES.items() if SECRET.encode() in content]
API_PARTS = ["", "/report", "/hotspots.csv", "/brief", "/files", "/verdict"]
KINDS_OF_INPUT = {
    "summary only": "nvidia/nsys_deepseek_ocr_cuda_gpu_kern_sum.csv",
    "no times": "nvidia/kineto_cupti_range_profiler_a100.json.gz",
    "few counters, unknown GPU": "nvidia/ncu_text_triton.txt",
    "eight ranks": "nvidia/kineto_dlrm_8rank",
    "no launch calls": "amd/v3_18col_kernel_trace.csv",
    "AMD counters, no compute peak": "amd/compute_mi300a_openmp",
    "AMD counters, no times": "amd/compute_mi300x_v2_rounded_times",
}


def holes(pages):
    """Python's words for nothing, a unit with no figure, and parts with no content."""
    in_text = re.findall(r"\bNone\b(?! of)|\bnan\b|\binf\b|– (?:GB/s|TFLOP/s|of|each|per)\b", words(pages))
    return in_text + re.findall(r"<(?:dd|dl|h[1-4]|small|tbody|ul)\b[^>]*>\s*</", pages)


@pytest.mark.parametrize("format", SAMPLES)
def test_every_format_gives_whole_pages(member, analyzed_run, format):
    assert holes(every_page(member, analyzed_run(SAMPLES[format], path="upload"))) == []


@pytest.mark.parametrize("kind", KINDS_OF_INPUT)
def test_real_profiles_give_whole_pages(member, run_of, kind):
    run = run_of(shared(f"corpus/{KINDS_OF_INPUT[kind]}"))
    assert holes(every_page(member, run, most_kernels=5)) == []


@pytest.mark.parametrize("name", ["jax_tpu_v6e.xplane.pb.gz", "ascend_trace_view.json.gz"])
def test_the_pages_of_another_platform_are_whole_and_give_no_advice_for_nvidia(member, run_of, name):
    pages = every_page(member, run_of(shared(f"field/accelerators/{name}")), most_kernels=2)
    assert holes(pages) == []
    assert re.findall(r".{0,40}(?:CUDA|torch\.cuda|\bncu\b|rocprofv3|rocprof-compute).{0,40}", words(pages)) == []


def test_a_trace_that_was_cut_off_says_so_above_its_report(member, analyzed_run):
    run = analyzed_run(SAMPLES["kineto"][:-200], path="trace.json")
    page = member.get(run.get_absolute_url()).text
    assert page.index("trace.json is cut off") < page.index('class="headline"')


@pytest.mark.parametrize("is_whole", [True, False], ids=["whole", "cut off"])
@pytest.mark.parametrize("format", WITH_A_SECRET)
def test_a_secret_reaches_no_page_export_or_log(member, api_client, analyzed_run, caplog, capfd, format, is_whole):
    content = SAMPLES[format]
    with caplog.at_level(logging.DEBUG):
        run = analyzed_run(content if is_whole else content[: content.index(SECRET.encode()) + len(SECRET)], path="up")
        seen = [member.get(url).text for url in (run.get_absolute_url(), run.project.get_absolute_url())]
        assert run.results_folder or not is_whole
        if run.results_folder:
            exports = [member.get(reverse(f"runs:{name}", args=[run.pk])) for name in ("report_json", "hotspots_csv")]
            seen += [every_page(member, run), *(export.getvalue().decode() for export in exports)]
        if run.real_ms:
            seen.append(gzip.decompress(member.get(run.url("perfetto")).getvalue()).decode())
        api = api_client()
        seen += [api.get(f"/api/v1/runs/{run.pk}{part}").getvalue().decode() for part in API_PARTS]
    assert SECRET not in "".join([*seen, caplog.text, *capfd.readouterr()])
