"""Certificate authorities for tests, made with openssl."""

import subprocess

NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
IS_AUTHORITY = ("-addext", "basicConstraints=critical,CA:TRUE", "-addext", "keyUsage=critical,keyCertSign,cRLSign")


class Identity:
    """A key and its certificate: `.key` and `.cert` are paths."""

    def __init__(self, folder, name, *options, days=30, issuer=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.key, self.cert = folder, folder / f"{name}.key", folder / f"{name}.pem"
        signed = ("-CA", issuer.cert, "-CAkey", issuer.key) if issuer else ()
        command = ("openssl", "req", "-x509", "-config", "/dev/null", *NEW_KEY, "-subj", f"/CN={name}", "-days", days)
        files = ("-keyout", self.key, "-out", self.cert)
        subprocess.run([*map(str, (*command, *files, *signed, *options))], check=True, capture_output=True)


class Authority(Identity):
    def __init__(self, folder, name="site-ca", issuer=None):
        super().__init__(folder, name, *IS_AUTHORITY, days=365, issuer=issuer)
        self.root = issuer.root if issuer else self
        self.with_key = folder / f"{name}.with-key.pem"
        self.with_key.write_text(self.key.read_text() + self.cert.read_text())

    def issue(self, name, *alternatives, uses="serverAuth,clientAuth", days=30):
        """`alternatives` are as openssl writes them: DNS:name, IP:address."""
        names = ",".join(alternatives or [f"DNS:{name}"])
        options = ("-addext", f"subjectAltName={names}", "-addext", f"extendedKeyUsage={uses}")
        return Identity(self.folder, name, *options, days=days, issuer=self)

    @property
    def variables(self):
        """The policy under which hosts get their certificates from this authority."""
        return {"gpusec_tls_ca_file": str(self.root.cert), "gpusec_tls_issuer_file": str(self.with_key)}
