import pytest

from lrcore._runtime import cgroups, memory, threads


@pytest.fixture
def system(tmp_path, monkeypatch):
    def lay_out(memberships, files):
        for name, text in (files | {"memberships": memberships}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIPS", tmp_path / "memberships")
    return lay_out


def test_a_quota_on_a_parent_group_counts(system):
    parent = {"pods/cpu.max": "50000 100000", "pods/memory.max": "4096"}
    own = {"pods/one/cpu.max": "max 100000", "pods/one/memory.max": "max"}
    system("0::/pods/one", parent | own)
    assert threads.usable_cores.__wrapped__() == 1
    assert memory._machine_limit.__wrapped__() == 4096


def test_the_older_layout_is_read(system):
    files = {"cpu/a/cpu.cfs_quota_us": "250000", "cpu/a/b/cpu.cfs_quota_us": "-1"}
    files |= {f"cpu/{group}/cpu.cfs_period_us": "100000" for group in ("a", "a/b")}
    system("5:memory:/c\n3:cpu,cpuacct:/a/b", files | {"memory/memory.limit_in_bytes": "77"})
    assert list(cgroups.cpu_quotas()) == [3] and list(cgroups.memory_quotas()) == [77]


def test_a_system_without_groups_has_no_quota(system):
    assert not [*cgroups.cpu_quotas(), *cgroups.memory_quotas()]
