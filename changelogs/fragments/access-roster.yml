---
minor_changes:
  - A large roster is read faster on the controller, since only the entries that hold a template or a vaulted value are templated.
