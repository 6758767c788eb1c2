---
bugfixes:
  - incident - the stage ``recover`` no longer stops with "No such device" when systemd removes the control group of work that it has just killed.
