# Debian testing, with the programs that set Ubuntu 26.04 apart in the places that they have there.
cat > usr/lib/os-release <<'END'
PRETTY_NAME="Debian testing, made like Ubuntu 26.04"
ID=ubuntu
ID_LIKE=debian
VERSION_ID="26.04"
VERSION_CODENAME=resolute
END

for classic in usr/bin/sudo usr/sbin/visudo; do
    name=${classic##*/}
    inside dpkg-divert --rename --divert "/$classic.ws" "/$classic"
    inside update-alternatives --install "/$classic" "$name" "/usr/lib/cargo/bin/$name" 50
done

# Ubuntu keeps GNU's cp, mv and rm.
for program in $(inside dpkg --listfiles coreutils | sed -n 's,^/usr/bin/,,p' | grep -vx -e cp -e mv -e rm); do
    if inside test -e "/usr/lib/cargo/bin/coreutils/$program"; then
        ln -sf "../lib/cargo/bin/coreutils/$program" "usr/bin/$program"
    fi
done
inside env --version | grep -q uutils
