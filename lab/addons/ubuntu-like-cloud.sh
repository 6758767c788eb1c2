# Debian, set up as Ubuntu 24.04 is on AWS.
cat > usr/lib/os-release <<'END'
PRETTY_NAME="Debian 13, made like Ubuntu 24.04"
ID=ubuntu
ID_LIKE=debian
VERSION_ID="24.04"
VERSION_CODENAME=noble
END

# The real cloud-init writes its drop-in for sshd once. It would look for a cloud at each boot.
printf 'datasource_list: [None]\nssh_pwauth: true\n' > etc/cloud/cloud.cfg.d/90-lab.cfg
inside cloud-init single --name set_passwords --frequency always || true
test -s etc/ssh/sshd_config.d/50-cloud-init.conf
touch etc/cloud/cloud-init.disabled

# EC2 Instance Connect
inside useradd --system --shell /usr/sbin/nologin ec2-instance-connect
install -D /dev/stdin usr/share/ec2-instance-connect/eic_run_authorized_keys <<'END'
#!/bin/sh
cat "/var/lib/pushed-keys/$1" 2>/dev/null
END
install -D -m 0644 /dev/stdin usr/lib/systemd/system/ssh.service.d/ec2-instance-connect.conf <<'END'
[Service]
ExecStart=
ExecStart=/usr/sbin/sshd -D -o "AuthorizedKeysCommand /usr/share/ec2-instance-connect/eic_run_authorized_keys %%u %%f" -o "AuthorizedKeysCommandUser ec2-instance-connect" $SSHD_OPTS
END
inside systemctl disable ssh.service
inside systemctl enable ssh.socket

inside ufw allow 22/tcp
sed -i 's/^ENABLED=.*/ENABLED=yes/' etc/ufw/ufw.conf

# As Ubuntu's does, it keeps rsyslogd to its own configuration and logs, and lets it start nothing.
cat > etc/apparmor.d/usr.sbin.rsyslogd <<'END'
include <tunables/global>
profile rsyslogd /usr/sbin/rsyslogd flags=(attach_disconnected) {
  include <abstractions/base>
  include <abstractions/nameservice>
  capability,
  unix,
  /usr/sbin/rsyslogd mr,
  /etc/rsyslog.conf r,
  /etc/rsyslog.d/{,**} r,
  /{proc,sys}/** r,
  /run/systemd/** rw,
  /var/{log,spool/rsyslog}/{,**} rwk,
}
END
