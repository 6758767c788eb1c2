import os
import sys

from ansible.plugins.loader import init_plugin_loader

# Rewriting the assertions takes each process seconds, so pytest may keep the result: but not in a lab, where it runs as root.
sys.dont_write_bytecode = "GPUSEC_LAB" in os.environ

# Before any test imports the collection, so that Ansible's own loader does the importing, and templates have their filters.
init_plugin_loader()
