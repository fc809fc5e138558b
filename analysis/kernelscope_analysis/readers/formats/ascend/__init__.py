"""Readers of the profiles of Huawei's Ascend NPUs."""
