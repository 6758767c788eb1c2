"""The shipped table on fixed days, the warning on a pin, and the refresh from CSAF files."""

import json
import shutil

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.advisories import csaf, table
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.advisories import policy as rules
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.advisories.exposure import Advisories
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.advisories.refresh import render
from support.fakes import PUBLIC, REPOSITORY, ansible, needs_public_data, problems
from support.feeds import take
from support.site import findings_of

SHIPPED = table.load(table.SHIPPED)
MADE_UP = REPOSITORY / "tests/data/advisories.json"
DAY = "2026-12-01"


@pytest.mark.parametrize(
    ("product", "version", "words", "safe"),
    [
        ("nvidia_driver", "580.95.05", "below the fixes for CVE-2026-47489", "580.178.04"),
        ("nvidia_driver", "595.84", "CVE-2026-47591", "595.91.07"),
        ("nvidia_driver", "535.309.01", "support ended on 2026-06-30", "580.178.04"),
        ("nvidia_driver", "550.163.01", "no fix on its branch for CVE-2026-47489", "580.178.04"),
        ("nvidia_driver", "610.57.04", "support ended", "615.71.09"),
        ("nvidia_driver", "560.35.03", "does not list", "580.178.04"),
        ("nvidia_toolkit", "1.17.7-1", "CVE-2025-23266", "1.19.1"),
        ("rocm", "7.0.0", "CVE-2026-43598", "7.14"),
        ("rocm", "7.2.4", "CVE-2026-43598", "7.14"),
        ("amdgpu", "6.14.14", "CVE-2026-43603", "6.19.14.31400000"),
        ("runc", "1.2.9", "CVE-2026-41579", "1.3.6"),
        ("runc", "1.5.0-rc.2", "CVE-2026-41579", "1.5.0-rc.3"),
        ("containerd", "2.2.10", "support ended", "2.3.7"),
        ("nvidia_cuda", "13.0.2", "CVE-2026-65160", "13.4.2"),
        ("nvidia_dcgm", "4.2.3", "CVE-2026-47483", "4.5.3"),
        ("nvidia_ofed", "24.07.0.6.1.0", "MLNX_OFED 24.07-0.6.1.0 is below", "24.10-3.2.5.0"),
        ("slurm", "24.11.7", "CVE-2026-65107", "25.05.9"),
        ("munge", "0.5.16", "CVE-2026-25506", "0.5.18"),
        ("docker", "29.9.3", "CVE-2026-135124", "29.10.1"),
    ],
)
def test_a_finding_names_the_cause_and_the_lowest_safe_version(product, version, words, safe):
    advisories = Advisories(SHIPPED, product, DAY)
    said = advisories.describe(version, advisories.exposure(version))
    assert words in said
    assert said.endswith(f"The lowest safe version is {safe}")


@pytest.mark.parametrize(
    ("product", "version"),
    [
        *[("nvidia_driver", each) for each in ("580.178.04", "595.112.07", "620.70.06")],
        *[("rocm", each) for each in ("7.14.0", "10.1.0")],
        *[("containerd", each) for each in ("2.0.13", "2.4.2")],
        *[("runc", each) for each in ("1.5.0", "1.9.0")],
        ("slurm", "25.05.9"),
    ],
)
def test_a_fixed_version_is_clear(product, version):
    assert Advisories(SHIPPED, product, DAY).exposure(version).is_clear


def test_what_came_after_the_day_of_judgement_does_not_count():
    def exposure(day):
        return Advisories(SHIPPED, "nvidia_driver", day).exposure("535.309.01")

    assert exposure("2026-06-30").is_clear
    assert (exposure("2026-07-01").ended, exposure("2026-09-29").possible_cves) == ("2026-06-30", [])
    assert exposure("2026-09-30").possible_cves


@pytest.mark.parametrize(
    ("version", "cve", "is_hit"),
    [
        ("535.247.01", "CVE-2025-23279", True),
        ("570.158.01", "CVE-2025-23286", True),
        ("570.158.01", "CVE-2025-23277", True),
        ("575.51.03", "CVE-2025-23286", True),
        ("570.172.08", "CVE-2025-23286", False),
        ("580.65.06", "CVE-2025-23286", False),
    ],
)
def test_a_bulletins_silence_clears_only_what_came_out_with_it_or_later(version, cve, is_hit):
    exposure = Advisories(SHIPPED, "nvidia_driver", "2025-08-01").exposure(version)
    assert (cve in exposure.cves + exposure.possible_cves) == is_hit


@pytest.mark.parametrize(
    ("mode", "version", "day", "status"),
    [
        ("Host VGPU", "580.159.01", "2026-06-01", "pass"),
        ("Host VGPU", "580.129.08", "2026-06-01", "fail"),
        ("Host VGPU", "580.178.04", DAY, "fail"),
        ("Host VGPU", "580.178.05", DAY, "pass"),
        ("None", "580.159.01", "2026-06-01", "fail"),
    ],
)
def test_a_vgpu_host_is_judged_by_its_own_version_line(site, mode, version, day, status):
    site.put("/sys/module/nvidia/version", version)
    site.modinfo(version)
    site.smi((">Pass-Through<", f">{mode}<"))
    site.policy["gpusec_advisories_file"] = ""
    record = {**site.record("nvidia.driver_advisories"), "judged_on": day}
    assert findings_of(record)["nvidia.driver_advisories"]["status"] == status


def test_a_changelog_cannot_excuse_a_bulletin_whose_cves_are_not_all_listed():
    partial = {**SHIPPED["products"]["runc"]["advisories"][-1], "partial": True}
    content = {"products": {"runc": {**SHIPPED["products"]["runc"], "advisories": [partial]}}}
    assert not Advisories(content, "runc", DAY).exposure("1.3.5", partial["cves"]).is_clear


def test_a_row_with_no_cve_and_no_model_counts_for_every_gpu():
    row = {**SHIPPED["products"]["amdgpu"]["advisories"][0], "cves": [], "gpus": []}
    content = {"products": {"amdgpu": {**SHIPPED["products"]["amdgpu"], "advisories": [row]}}}
    assert Advisories(content, "amdgpu", DAY, ["MI300X"]).exposure("6.14.14").cves == [row["id"]]


def test_the_shipped_table_is_as_the_refresh_writes_it():
    assert render(SHIPPED) == table.SHIPPED.read_text()
    assert set(SHIPPED["products"]) == set(table.PRODUCTS)


def test_a_vulnerable_pin_warns_and_is_not_refused():
    pins = {"nvidia_stack_version": "580.178.04", "nvidia_stack_toolkit_version": "", "rocm_stack_version": "7.0.0"}
    assert rules.problems(pins) == []
    (warning,) = rules.warnings({**pins, "judged_on": DAY})
    assert warning.startswith("rocm_stack_version: ROCm 7.0.0 is below the fixes for")
    assert "CVE-2026-43598" in warning


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_table_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "table.json").write_bytes(MADE_UP.read_text().replace("\n", "\r\n").encode(encoding))
    assert table.load(tmp_path / "table.json") == table.load(MADE_UP)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('["1.19.1"]', "[1.10]", "fixed[0] must be a version in quotes"),
        ('"end_of_life"', '"end_of_live"', "did you mean end_of_life"),
        ('"as_of": "2020-01-01"', '"as_of": "1/2/2020"', "as_of must be a date"),
        ('"fixed": ["2.3.7"]', '"gpus": []', "needs fixed"),
        ('"runc"', '"docker"', "one key twice"),
        ('"schema_version": 2', '"schema_version": 3', "schema_version is not 1 or 2"),
        ('"schema_version": 2', '"a": ' + "[" * 100_000, "not a table"),
    ],
    ids=range(7),
)
def test_a_bad_table_stops_the_run_with_its_cause(tmp_path, old, new, cause):
    (tmp_path / "table.json").write_text(MADE_UP.read_text().replace(old, new))
    assert cause in problems(gpusec_advisories_file=str(tmp_path / "table.json"))[0]


def write_bulletin(folder, number, day, fixed=(), title="GPU Display Driver", revised=None, affected=()):
    """Entries are (platform, product, version)."""
    branches = [
        {
            "category": "architecture",
            "name": platform,
            "branches": [
                {"category": "product_version", "name": name, "product": {"name": text, "product_id": str(index)}}
            ],
        }
        for index, (platform, name, text) in enumerate([*fixed, *affected])
    ]
    ids = [str(index) for index in range(len(branches))]
    tracking = {
        "id": number,
        "initial_release_date": f"{day}T00:00:00Z",
        "current_release_date": f"{revised or day}T00:00:00Z",
    }
    document = {
        "document": {"title": title, "tracking": tracking},
        "product_tree": {"branches": branches},
        "vulnerabilities": [
            {
                "cve": f"CVE-2090-{number}",
                "product_status": {"fixed": ids[: len(fixed)], "known_affected": ids[len(fixed) :]},
            }
        ],
    }
    (folder / f"{number}.json").write_text(json.dumps(document))


@pytest.fixture
def feed(tmp_path):
    """A copy of NVIDIA's repository that reaches as far as the shipped table."""
    (tmp_path / "feed").mkdir()
    for product in csaf.TITLES:
        write_bulletin(tmp_path / "feed", SHIPPED["products"][product]["advisories"][-1]["id"], "2020-01-01", title="")
    return tmp_path / "feed"


def refreshed(feed, today="2091-01-01"):
    done = take(feed.parent / "table.json", feed, today=today)
    return table.load(feed.parent / "table.json"), done.warnings


def test_only_the_data_centre_driver_for_linux_is_taken(feed):
    entries = [
        ("Linux(R580)", "GeForce", "580.300.02"),
        ("Linux(R580)", "Tesla", "580.300.01"),
        ("Linux(R990)", "GeForce", "990.10"),
        ("Windows(R580)", "Tesla", "582.67"),
        ("Linux(R580 vGPU 19)", "Guest driver", "580.400.01(vGPU 19.6"),
        ("Red Hat Enterprise Linux KVM", "Virtual GPU Manager", "580.500.01"),
    ]
    write_bulletin(feed, "9001", "2090-01-01", entries)
    content, warnings = refreshed(feed)
    part = content["products"]["nvidia_driver"]
    assert (part["advisories"][-1]["fixed"], part["as_of"], warnings) == (["580.300.01", "990.10"], "2090-01-01", [])
    assert Advisories(content, "nvidia_driver", "2090-01-02").exposure("990.10").is_clear
    assert content["products"]["nvidia_vgpu_manager"]["advisories"][-1]["fixed"] == ["580.500.01"]
    assert content["products"]["runc"] == SHIPPED["products"]["runc"]
    assert refreshed(feed)[0] == content


def test_a_flaw_with_no_fix_yet_clears_no_version(feed):
    write_bulletin(feed, "9001", "2090-01-01", affected=[("Linux(R620)", "Tesla", "All versions")])
    exposure = Advisories(refreshed(feed)[0], "nvidia_driver", "2090-01-02").exposure("620.70.06")
    assert exposure.possible_cves == ["CVE-2090-9001"]


def test_a_revision_replaces_a_bulletin_and_an_old_copy_does_not_undo_that(feed):
    for revised, version in (("2090-01-01", "580.200"), ("2090-02-01", "580.300"), ("2090-01-01", "580.200")):
        write_bulletin(feed, "9001", "2090-01-01", [("Linux(R580)", "Tesla", version)], revised=revised)
        rows = refreshed(feed)[0]["products"]["nvidia_driver"]["advisories"]
    assert [row["fixed"] for row in rows if row["id"] == "9001"] == [["580.300"]]


@pytest.mark.parametrize("flaw", ["old", "partial", "of a new form"])
def test_a_doubtful_folder_does_not_make_the_table_fresh(feed, flaw):
    if flaw == "partial":
        shutil.rmtree(feed)
        feed.mkdir()
        write_bulletin(feed, "9001", "2090-01-01", title="Triton")
    elif flaw == "of a new form":
        write_bulletin(feed, "9001", "2090-01-01", [("Linux(R580)", "A new name", "580.300.01")])
    content, warnings = refreshed(feed)
    assert content["products"]["nvidia_driver"] == SHIPPED["products"]["nvidia_driver"]
    assert bool(warnings) == (flaw != "old")


def test_an_old_table_catches_up_with_the_collection_and_keeps_its_own_rows(feed):
    shutil.copy(MADE_UP, feed.parent / "table.json")
    part = refreshed(feed)[0]["products"]["runc"]
    assert part["as_of"] == SHIPPED["products"]["runc"]["as_of"]
    assert {"CVE-2000-0006", "CVE-2026-41579"} <= {cve for row in part["advisories"] for cve in row["cves"]}


def test_a_fixed_version_of_no_known_form_holds_back_only_its_product(feed):
    write_bulletin(feed, "9001", "2090-01-01", [("Linux(R580)", "Tesla", "The next release")])
    content, (warning,) = refreshed(feed)
    assert ("9001" in warning, "The next release" in warning) == (True, True)
    assert content["products"]["nvidia_driver"] == SHIPPED["products"]["nvidia_driver"]
    assert content["products"]["nvidia_cuda"]["as_of"] == "2090-01-01"


@pytest.mark.parametrize(
    ("product", "fixed", "affected", "expected"),
    [
        ("nvidia_cuda", ("Windows, Linux", "NVIDIA CUDA Toolkit", "CUDA Toolkit 20.6U1"), "", {"fixed": ["20.6.1"]}),
        ("nvidia_cuda", ("All", "CUDA Toolkit", "20.4 U1"), "0 to 20.4.1", {"fixed": ["20.4.2"]}),
        ("nvidia_dcgm", ("Linux", "DCGM", "9.3.4 and 9.3.5 (latest)"), "", {"fixed": ["9.3.4"]}),
        ("nvidia_ofed", ("Linux(OFED 30.10)", "Mellanox OFED", "30.10-3.2.5.0"), "", {"fixed": ["30.10.3.2.5.0"]}),
        (
            "nvidia_adapter",
            ("ConnectX-6 DE, ConnectX-7(50)", "ConnectX GA", "xx.50.1000 or later"),
            "",
            {"fixed": ["50.1000"], "adapters": ["ConnectX-6 Dx", "ConnectX-7"]},
        ),
        (
            "nvidia_adapter",
            ("N/A", "BlueField 1", "Contact your manager"),
            "",
            {"fixed": [], "adapters": ["BlueField-1"]},
        ),
    ],
)
def test_the_ways_in_which_bulletins_write_a_version(feed, product, fixed, affected, expected):
    write_bulletin(feed, "9001", "2090-01-01", [fixed], fixed[1], affected=[(*fixed[:2], affected)])
    content, warnings = refreshed(feed)
    assert (content["products"][product]["advisories"][-1].items() >= expected.items(), warnings) == (True, [])


@pytest.mark.parametrize(("name", "is_held_back"), [("VIRTIO-Net GA", False), ("A new name", True)])
def test_a_bulletin_on_an_adapters_other_software_holds_nothing_back(feed, name, is_held_back):
    write_bulletin(feed, "9001", "2090-01-01", [("Bluefield-3", name, "25.10.6")], "Networking Bluefield, ConnectX")
    assert (refreshed(feed)[0]["products"]["nvidia_adapter"]["as_of"] < "2090") == is_held_back


@pytest.mark.parametrize(
    ("model", "version", "safe"),
    [
        ("ConnectX-7", "43.3608", "43.8002"),
        ("ConnectX-7", "45.1020", "46.3008"),
        ("ConnectX-6 Dx", "46.3008", "47.1020"),
        ("ConnectX-7", "46.3008", None),
        ("ConnectX-4", "28.4704", None),
    ],
)
def test_an_adapter_is_judged_by_its_model_and_train(model, version, safe):
    advisories = Advisories(SHIPPED, "nvidia_adapter", DAY, [model])
    assert advisories.exposure(version).is_clear if not safe else advisories.way_out(version).endswith(safe)


@needs_public_data
@pytest.mark.parametrize("number", ["5582", "5659", "5703", "5821", "5850"])
def test_nvidias_own_files_give_the_shipped_rows(number):
    rows = csaf.read(json.loads((PUBLIC / f"nvidia-csaf/{number}.json").read_bytes()), f"{number}.json").rows
    assert any(rows.values())
    assert rows == {
        name: [row for row in SHIPPED["products"][name]["advisories"] if row["id"] == number] for name in rows
    }


def test_the_playbook_writes_a_table_that_the_audit_can_use(feed, tmp_path):
    write_bulletin(feed, "9001", "2026-01-01", [("All", "NVIDIA Container Toolkit", "v1.99")], "Container Toolkit")
    done = ansible(
        tmp_path,
        "gpusec.hardening.refresh_advisories",
        "-e",
        "gpu_firmware_csaf_dir=feed gpusec_advisories_file=new.json",
    )
    assert done.returncode == 0, done.stdout
    policy = {
        "gpusec_advisories_file": str(tmp_path / "new.json"),
        "nvidia_stack_toolkit_version": "1.20.1",
        "judged_on": DAY,
    }
    assert "CVE-2090-9001. The lowest safe version is 1.99" in rules.warnings(policy)[0]


def site_table(feed, as_of, branches):
    part = {"as_of": as_of, "branches": branches, "advisories": []}
    (feed.parent / "table.json").write_text(json.dumps({"schema_version": 1, "products": {"nvidia_driver": part}}))


@pytest.mark.parametrize("as_of", ["2020-01-01", "2089-01-01"])
def test_a_shipped_end_of_life_arrives_however_fresh_the_bulletins_are(feed, as_of):
    site_table(feed, as_of, {"535": {"source": "ours"}, "570": {"end_of_life": "2099-01-01", "source": "ours"}})
    write_bulletin(feed, "9001", "2090-01-01", title="Triton")
    part, shipped = refreshed(feed)[0]["products"]["nvidia_driver"], SHIPPED["products"]["nvidia_driver"]
    assert (part["as_of"], part["branches"]) == ("2090-01-01", shipped["branches"])


def test_shipped_rows_arrive_though_the_bulletins_are_newer(feed):
    site_table(feed, "2020-01-01", {})
    write_bulletin(feed, "9001", "2090-01-01", title="Triton")
    rows = refreshed(feed)[0]["products"]["nvidia_driver"]["advisories"]
    assert {row["id"] for row in rows} == {row["id"] for row in SHIPPED["products"]["nvidia_driver"]["advisories"]}


@pytest.mark.parametrize(("as_of", "kept"), [("2020-01-01", {"550", "990"}), ("2089-01-01", {"550", "580", "990"})])
def test_a_sites_end_of_life_gives_way_only_to_a_newer_tables_date(feed, as_of, kept):
    ours = {"end_of_life": "2025-06-30", "source": "ours"}
    site_table(feed, as_of, dict.fromkeys(("550", "580", "990"), ours))
    branches = refreshed(feed)[0]["products"]["nvidia_driver"]["branches"]
    assert {name for name, branch in branches.items() if branch == ours} == kept
