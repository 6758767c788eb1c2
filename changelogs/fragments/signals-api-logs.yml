---
security_fixes:
  - >-
    log_shipping - An account that could write to the folder of an API log could plant a link there, and so have any file sent to
    the SIEM, even the host's key. ``harden`` now leaves out a ``path`` of ``log_shipping_api_logs`` whose folder is missing or is
    open to an account other than root, and ``logs.shipping`` fails for it. Give the folder to root, or name the service's ``unit``.
