---
argument_specs:
  main:
    short_description: AIDE over drivers, firmware, runtimes and access, and Suricata
    description:
      - >-
        Installs AIDE, makes its baseline once, and checks the files on a timer. The collection's own changes raise no alarm,
        and do not hide anybody else's. Suricata, if you turn it on, listens on the management interface with the site's feeds.
        Both log to syslog. See [Detection](../../docs/detection.md).
    options:
      intrusion_detection_aide:
        type: bool
        description: Watch the files. Turning it off deletes the baseline.
      intrusion_detection_paths:
        type: list
        elements: path
        description: Further files and folders to watch, with `*` allowed in the last part. Data is refused.
      intrusion_detection_exclude:
        type: list
        elements: path
        description: Files and folders to leave out, in the same form.
      intrusion_detection_interval_hours:
        type: int
        description: The time between checks, from 1 to 168.
      intrusion_detection_accept:
        type: list
        elements: str
        description: >-
          Ids that `aide.changes` has shown. A host whose last check found exactly those changes takes them into its baseline.
          `new-baseline` replaces a baseline that is gone or damaged, and no other.
      intrusion_detection_suricata:
        type: bool
        description: "Run Suricata. Cost: up to one core and 4 GiB. On the Red Hat family it needs EPEL."
      intrusion_detection_interface:
        type: str
        description: The management interface. Never name the one that carries training or storage traffic.
      intrusion_detection_home_networks:
        type: list
        elements: str
        description: What `$HOME_NET` means in a rule. If it is empty, the private ranges.
      intrusion_detection_feeds:
        type: list
        elements: dict
        description: The site's threat intelligence.
        options:
          name:
            type: str
            required: true
            description: What alerts and checks call it.
          file:
            type: path
            required: true
            description: A file on the controller, of at most 16 MiB, or 128 MiB of rules.
          type:
            type: str
            required: true
            choices: [addresses, domains, rules]
            description: What each line is.
          static:
            type: bool
            default: false
            description: It seldom changes, so its age is not held against it.
      intrusion_detection_feed_max_age_days:
        type: int
        description: How long a feed may go unchanged before `suricata.feeds` fails.
