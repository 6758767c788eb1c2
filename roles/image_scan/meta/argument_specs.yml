---
argument_specs:
  main:
    short_description: Scheduled scans of container images
    description:
      - >-
        Installs a pinned Trivy and a timer that scans the images of Docker and containerd. The audit reads the results,
        or those of a site's Clair. With no source it contacts no host. It restarts nothing, and is safe on a busy
        host. [Images](../../docs/images.md) has examples.
    options:
      image_scan_source:
        type: str
        choices: ["", database, server, clair]
        description: Where the advisories come from. With `clair` nothing is installed.
      image_scan_remove:
        type: bool
        description: Remove Trivy, its timer, its databases and its results.
      image_scan_database:
        type: path
        description: Trivy's cache folder on the controller, with `db/` and any `java-db/`. `harden` sends what is new.
      image_scan_host_database:
        type: path
        description: Or such a folder that each host sees, and that only root can write. Each scan takes what is new.
      image_scan_server:
        type: str
        description: The site's Trivy server, over HTTPS.
      image_scan_server_token:
        type: str
        no_log: true
        description: Its token.
      image_scan_server_ca_file:
        type: path
        description: Its CA, on the controller. By default it is the fleet's CA, or with none the host's own list.
      image_scan_clair_reports:
        type: path
        description: A folder on the controller, with a vulnerability report of Clair 4 for each manifest.
      image_scan_trivy_version:
        type: str
        description: The release of Trivy.
      image_scan_trivy_sha256:
        type: list
        elements: str
        description: The digests of its archives. Any other archive is refused.
      image_scan_trivy_source:
        type: str
        description: >-
          The folder that holds the archives under their makers' names: on the controller, or an `https://` address that
          the hosts reach. By default it is the release on GitHub.
      image_scan_schedule:
        type: str
        description: systemd's `OnCalendar`. A run scans only what has no result from the present database.
      image_scan_timeout:
        type: int
        description: Seconds that one image may take.
      image_scan_keep_free_percent:
        type: int
        description: >-
          No image or database is copied if that would leave less of the disk free, and a scan ends when less is. Keep
          it well above the 15 at which a kubelet evicts pods.
      image_scan_severity:
        type: str
        choices: [low, medium, high, critical]
        description: The least severity that fails an image.
      image_scan_count_unfixed:
        type: bool
        description: Also fail an image for what has no fix yet.
      image_scan_max_age_days:
        type: int
        description: Past this age, advisories can still fail an image, but pass none.
      image_scan_accepted:
        type: list
        elements: str
        description: Vulnerabilities that do not count, by the scanner's name for them.
      image_scan_ignore_images:
        type: list
        elements: str
        description: Images to leave out, by id or by shell patterns that match all their names.
