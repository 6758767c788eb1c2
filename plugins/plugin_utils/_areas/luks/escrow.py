"""The controller's half of escrow: storing what hosts have encrypted. Nothing here opens a stored file."""

from __future__ import annotations

import base64
import json
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ....module_utils._core.files import replace_file, sync_folder
from ....module_utils._core.host import Host
from ..._ansible import lasting
from ..._core.errors import Invalid
from ..._evidence import evidence
from .policy import root_for_host

SCHEMA_VERSION = 1
AGE_START = b"age-encryption.org/v1\n"
MAX_BYTES = 32 << 20
FORMS = {"uuid": r"[0-9a-fA-F-]{36}", "header_id": r"[0-9a-f]{16}", "recovery_id": r"([0-9a-f]{16})?"}


def is_short_lived(policy: Mapping[str, Any], task_vars: Mapping[str, Any]) -> bool:
    if policy["luks_controller"] != "auto":
        return bool(policy["luks_controller"] == "short_lived")
    return lasting.is_in_a_job(task_vars)


def destination(policy: Mapping[str, Any], task_vars: Mapping[str, Any], controller: Host | None = None) -> Path:
    """Raises Invalid unless what is stored there will last."""
    folder = Path(os.path.realpath(os.path.expanduser(policy["luks_escrow_dir"])))
    if is_short_lived(policy, task_vars) and (cause := lasting.why_fleeting(folder, controller)):
        raise Invalid(
            f"The controller is short-lived and luks_escrow_dir ({folder}) {cause}, so the recovery keys would be lost."
            " Mount lasting storage into the job, and name a folder on it."
        )
    existing = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise Invalid(f"luks_escrow_dir ({folder}) cannot be written: {error.strerror}.") from error
    return folder


def _sealed(text: object) -> bytes:
    if not isinstance(text, str) or len(text) > MAX_BYTES:
        raise ValueError(f"a file is missing, or larger than {MAX_BYTES >> 20} MiB")
    content = base64.b64decode(text, validate=True)
    if not content.startswith(AGE_START):
        raise ValueError("a file is not encrypted with age")
    return content


def _make_private(folder: Path) -> None:
    if not folder.is_dir():
        _make_private(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
        sync_folder(str(folder.parent))


def store(root: Path, host: str, parcel: Mapping[str, Any], policy: Mapping[str, Any]) -> None:
    """A host is not trusted: it can add files to its own folder, and have older ones moved, but can destroy none."""
    if parcel.get("name") not in [each["name"] for each in (*policy["luks_volumes"], *root_for_host(policy))]:
        raise ValueError("it is for a volume that the policy does not list")
    if not all(re.fullmatch(form, str(parcel.get(field))) for field, form in FORMS.items()):
        raise ValueError("its ids are malformed")
    header = f"{'reencrypting' if parcel['is_reencrypting'] else 'header'}-{parcel['header_id']}.img.gz.age"
    recovery = f"recovery-{parcel['recovery_id']}.age"
    files = {
        header: _sealed(parcel.get("header")),
        **({recovery: _sealed(parcel["recovery"])} if "recovery" in parcel else {}),
    }
    host_folder = re.sub(r"^\.", "%2E", evidence.path_for(root, host).stem)
    folder = root / host_folder / f"{parcel['name']}-{parcel['uuid']}"
    _make_private(folder)
    for name, content in files.items():
        if not (folder / name).exists():
            replace_file(str(folder / name), content, 0o600)
    if not parcel["retires_others"] and "recovery" not in parcel:
        return
    about = {"schema_version": SCHEMA_VERSION, "host": host, "volume": parcel["name"], "uuid": parcel["uuid"]}
    about.update(
        recovery=recovery, header=header, recipients=policy["luks_escrow_recipients"], stored_at=evidence.now()
    )
    replace_file(str(folder / "current.json"), json.dumps(about, indent=1).encode() + b"\n", 0o600)
    for old in sorted(folder.glob("*.age")) if parcel["retires_others"] else ():
        if old.name not in (header, recovery):
            _make_private(folder / "retired")
            free = (folder / "retired" / f"{'_' * count}{old.name}" for count in range(200))
            old.rename(next(each for each in free if not each.exists()))
