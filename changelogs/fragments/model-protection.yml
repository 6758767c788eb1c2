---
minor_changes:
  - >-
    model_protection - This new role records who opens the files in ``model_protection_dirs``, and raises alerts for a bulk read
    and for a read of a decoy. An optional budget for what each user sends out of the cluster alerts or blocks. ``drill`` tries
    each alert, and the checks ``models.*`` audit the folders' readers, their encryption, and stray copies of weights.
