---
argument_specs:
  main:
    short_description: Write a starting inventory
    description:
      - The playbook [`init`](../../docs/init.md) runs it. It changes no host.
    options:
      gpusec_init_dir:
        type: path
        description: The folder on the controller to write to, for use as a second `-i`. No file in it is overwritten.
