# Debian, with the programs that set Enterprise Linux 9 apart. The SELinux policy is Debian's, and not Red Hat's.
cat > usr/lib/os-release <<'END'
PRETTY_NAME="Debian 13, made like Rocky Linux 9.6"
ID="rocky"
ID_LIKE="rhel centos fedora"
VERSION_ID="9.6"
PLATFORM_ID="platform:el9"
END
inside dpkg --purge docker.io docker-cli containerd runc apparmor
sed -i 's/^SELINUX=.*/SELINUX=enforcing/' etc/selinux/config
rm -f .autorelabel
# Red Hat's policy leaves cryptsetup unconfined, and a service that has no domain of its own. Debian's stops its own firewalld.
# The replayed GPU mounts files from /run over /proc and /sys.
cat > tmp/lab.cil <<'END'
(type unconfined_service_t)
(roletype system_r unconfined_service_t)
(typeattributeset domain (unconfined_service_t))
(allow init_t unconfined_service_t (process (transition sigkill signal signull)))
(allow init_t unconfined_service_t (process2 (nnp_transition nosuid_transition)))
(typepermissive unconfined_service_t)
(typepermissive initrc_t)
(typepermissive systemd_journal_init_t)
(typepermissive lvm_t)
(typepermissive firewalld_t)
(typepermissive mount_t)
(allow firewalld_t initrc_t (dbus (send_msg)))
(allow domain initrc_runtime_t (dir (getattr open read search)))
(allow domain initrc_runtime_t (file (getattr open read)))
(allow domain initrc_runtime_t (lnk_file (getattr read)))
END
inside semodule --noreload --install /tmp/lab.cil

cp -a "${GPUSEC_CORES:?Python 3.9 comes from micromamba, through make}/oldest-python" opt/python
ln -s /usr/lib/python3/dist-packages/lab_bytecode.py /usr/lib/python3/dist-packages/lab_bytecode.pth opt/python/lib/python3.9/site-packages

inside systemctl disable ssh.service
sed '/^Alias=/d; s,/etc/default/ssh,/etc/sysconfig/sshd,; s/SSHD_OPTS/OPTIONS/' usr/lib/systemd/system/ssh.service > usr/lib/systemd/system/sshd.service
rm usr/lib/systemd/system/ssh.s*
inside systemctl enable sshd.service
inside groupadd --system wheel
echo '%wheel ALL=(ALL) ALL' >> etc/sudoers

# rpm is the host's database, and dpkg's is put aside. An rpm of the lab's calls this to bring Debian's build of its program.
mkdir -p etc/rpm etc/dnf/vars etc/yum.repos.d
# Debian's rpm would keep scripts off the network, and its policy has no domain for them.
printf '%s\n' '%_dbpath /var/lib/rpm' '%__transaction_unshare %{nil}' '%__transaction_selinux %{nil}' > etc/rpm/macros
echo 9 > etc/dnf/vars/releasever
find usr/lib/python3/dist-packages/dnf-plugins -name '*.py' ! -name versionlock.py -delete
mv var/lib/dpkg var/lib/dpkg-aside
install /dev/stdin usr/local/sbin/lab-unpack <<'END'
#!/bin/sh -e
printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
mv /var/lib/dpkg-aside /var/lib/dpkg
trap 'mv /var/lib/dpkg /var/lib/dpkg-aside; rm /usr/sbin/policy-rc.d' EXIT
restorecon -R /var/lib/dpkg
apt-get update
DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "$@"
END
