//! Signing a stamped file with an OpenSSH Ed25519 key.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use policy_format::executable::{self, Stamp};
use policy_format::signature::{self, Key, NAMESPACE, Signature};
use policy_format::text::escape;
use policy_format::{Policy, sealed};
use ring::signature::Ed25519KeyPair;
use ssh_key::encoding::Encode;
use ssh_key::{PrivateKey, PublicKey, SshSig};

use super::{Error, Mapped};

const MAX_KEY_SIZE: u64 = 64 << 10;

pub struct Signer {
    key: Key,
    secret: Secret,
}

enum Secret {
    InMemory(Box<Ed25519KeyPair>),
    /// `ssh-keygen` signs with this file: it asks for the passphrase, or asks the agent.
    ViaSshKeygen(PathBuf),
}

/// The sealed form of `policy`, with room for the signature if there is a `signer`.
pub fn seal(policy: &Policy, signer: Option<&Signer>) -> Vec<u8> {
    sealed::seal_with(policy, signer.map_or(&[], |_| &[0; signature::SIZE]))
}

impl Signer {
    /// Reads the key at `path`, or for `-` from standard input. An error never shows its content.
    pub fn open(path: &Path) -> Result<Signer, String> {
        let is_stdin = path == "-";
        // A CI step may pass the key itself where its file belongs.
        if path.to_string_lossy().contains("PRIVATE KEY") {
            return Err("--sign takes the name of a file, or - for standard input".into());
        }
        let name = match is_stdin {
            true => "the key on standard input".into(),
            false => escape(path),
        };
        let mut bytes = Vec::new();
        match is_stdin {
            true => io::stdin().take(MAX_KEY_SIZE).read_to_end(&mut bytes),
            false => File::open(path).and_then(|f| f.take(MAX_KEY_SIZE).read_to_end(&mut bytes)),
        }
        .map_err(|error| format!("cannot read {name}: {error}"))?;
        let file = (!is_stdin && path.is_file()).then_some(path);
        Self::parse(&String::from_utf8_lossy(&bytes), file)
            .map_err(|why| format!("cannot sign with {name}: {why}"))
    }

    /// `file` is where `text` came from, if `ssh-keygen` can read it again.
    fn parse(text: &str, file: Option<&Path>) -> Result<Signer, &'static str> {
        // CI secret stores tend to change line ends, and to add or drop the last one.
        let text = text.trim().replace("\r\n", "\n");
        if text.is_empty() {
            return Err("it is empty");
        }
        let private = PrivateKey::from_openssh(&text).ok();
        let public = match &private {
            Some(private) => Some(private.public_key().clone()),
            None => PublicKey::from_openssh(&text).ok(),
        };
        let key = public.and_then(|public| Some(Key(public.key_data().ed25519()?.0)));
        let key = key
            .ok_or("it is not an OpenSSH Ed25519 key\n  make one: ssh-keygen -t ed25519 -f KEY")?;
        let secret = match (private.as_ref().and_then(|p| p.key_data().ed25519()), file) {
            (Some(pair), _) => {
                Ed25519KeyPair::from_seed_and_public_key(pair.private.as_ref(), &key.0)
                    .map(|pair| Secret::InMemory(pair.into()))
                    .map_err(|_| "it is damaged")?
            }
            (None, Some(file)) => Secret::ViaSshKeygen(file.into()),
            (None, None) => return Err("a key from a pipe must be private, with no passphrase"),
        };
        Ok(Signer { key, secret })
    }

    /// Fills in the room that [`seal`] has left in each stamp of `file`.
    pub(super) fn sign(&self, file: &File) -> Result<(), Error> {
        for stamp in executable::stamps(file)? {
            let signature = self.signature(file, &stamp).map_err(Error::step("sign"))?;
            file.write_all_at(&signature.to_bytes(), signature::place(&stamp).start)
                .map_err(Error::step("write the new file"))?;
        }
        Ok(())
    }

    fn signature(&self, file: &File, stamp: &Stamp) -> io::Result<Signature> {
        let digest = signature::digest(&Mapped(file), stamp)?;
        let signature = match &self.secret {
            Secret::InMemory(pair) => {
                let value = pair.sign(&signature::to_be_signed(&digest));
                let value = value.as_ref().try_into().ok();
                value.map(|value| Signature {
                    key: self.key,
                    value,
                })
            }
            Secret::ViaSshKeygen(path) => by_ssh_keygen(path, file, stamp)?,
        };
        signature
            .filter(|signature| signature.key == self.key && signature.is_valid_for(&digest))
            .ok_or_else(|| io::Error::other("the key gave no valid signature"))
    }
}

fn by_ssh_keygen(key: &Path, file: &File, stamp: &Stamp) -> io::Result<Option<Signature>> {
    let mut child = Command::new("ssh-keygen")
        .args([
            "-q",
            "-Y",
            "sign",
            "-O",
            "hashalg=sha256",
            "-n",
            NAMESPACE,
            "-f",
        ])
        .arg(key)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|error| {
            io::Error::other(format!(
                "signing with a public key or a passphrase needs ssh-keygen: {error}"
            ))
        })?;
    let stdin = child.stdin.as_mut().expect("it is piped");
    let sent = signature::read_message(&Mapped(file), stamp, |bytes| stdin.write_all(bytes));
    let output = child.wait_with_output()?;
    if !output.status.success() {
        return Err(io::Error::other("ssh-keygen failed"));
    }
    sent?;
    let bytes = SshSig::from_pem(output.stdout)
        .ok()
        .and_then(|s| s.encode_vec().ok());
    Ok(bytes.and_then(|bytes| Signature::parse(&bytes)))
}
