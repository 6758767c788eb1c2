# Copyright: the gpusec.hardening authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
author: gpusec.hardening authors (!UNKNOWN)
notes:
  - This is a part of the collection's roles and playbooks. Call those; it may change in any release.
options:
  step:
    description: Which part of the work to do, for a module that has several.
    type: str
  given:
    description: What the step needs to know from earlier tasks.
    type: dict
  only_if:
    description: Variables of which one must be set. If none is, the role's deferred steps are forgotten, and nothing else is done.
    type: list
    elements: str
  certificate_if:
    description: Variables of which any, if set, makes the task first give the host its certificate.
    type: list
    elements: str
  files:
    description:
      - The files that the module may write, each with C(src), C(dest) and C(mode). One with no C(dest) is a part of another file.
      - A C(src) that ends in C(.j2) is a template of the role. It sees the validated variables, and C(on_host.NAME) for what
        the host fills in. If it comes out blank, the file is removed.
    type: list
    elements: dict
  packages:
    description:
      - For each thing that a host may lack, its packages under C(debian) and C(redhat). They come from signed repositories only.
      - The install waits while a container uses a GPU, since a service's scripts reload systemd. C(has_service=false) says that
        there is none. C(debian_recommends=false) leaves out what apt would add.
    type: dict
  request:
    description: The validated variables, and all of the above. The action plugin fills it in.
    type: json
"""
