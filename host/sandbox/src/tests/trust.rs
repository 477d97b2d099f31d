//! Signatures, against OpenSSH's own `ssh-keygen`.

use std::{fs, path::Path, process::Command};

use super::*;
use crate::trust::{PLUGIN_NAMESPACE, PublicKey, SigningKey, signers};

const CONTENT: &[u8] = b"a plugin";

/// Runs a script in a directory that holds the file `plugin`, and gives what it printed.
fn shell(dir: &Path, script: &str) -> String {
    fs::write(dir.join("plugin"), CONTENT).unwrap();
    let mut command = Command::new("sh");
    let output =
        command.args(["-ec", script]).current_dir(dir).env_remove("SSH_AUTH_SOCK").output();
    let output = output.unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn signatures_are_interchangeable_with_ssh_keygens() {
    for kind in ["ed25519", "ecdsa", "rsa -b 2048"] {
        let dir = TempDir::new().unwrap();
        let run = |script: &str| shell(dir.path(), script);
        run(&format!("ssh-keygen -q -t {kind} -N '' -C vendor -f key"));
        let public: PublicKey = run("cat key.pub").parse().unwrap();
        assert!(
            run("ssh-keygen -lf key.pub").contains(&format!(" {} vendor", public.fingerprint()))
        );
        assert_eq!(public.comment(), "vendor");

        let theirs = run("ssh-keygen -Y sign -n coven-plugin -f key < plugin");
        assert_eq!(signers(PLUGIN_NAMESPACE, CONTENT, &theirs), Ok([public.fingerprint()].into()));

        let key: SigningKey = run("cat key").parse().unwrap();
        fs::write(dir.path().join("sig"), key.sign(PLUGIN_NAMESPACE, CONTENT).unwrap()).unwrap();
        fs::write(dir.path().join("allowed"), format!("vendor {public}\n")).unwrap();
        run("ssh-keygen -Y verify -n coven-plugin -f allowed -I vendor -s sig < plugin");
    }
}

#[test]
fn each_key_counts_once_and_only_for_what_it_signed() {
    let dir = TempDir::new().unwrap();
    let key = |name: &str, passphrase: &str| -> SigningKey {
        let script =
            format!("ssh-keygen -q -t ed25519 -a 1 -N '{passphrase}' -f {name}; cat {name}");
        shell(dir.path(), &script).parse().unwrap()
    };
    let (vendor, locked) = (key("vendor", ""), key("site", "open sesame"));
    assert!(locked.sign(PLUGIN_NAMESPACE, CONTENT).is_err() && locked.unlock("wrong").is_err());
    let site = locked.unlock("open sesame").unwrap();

    let sign = |key: &SigningKey| key.sign(PLUGIN_NAMESPACE, CONTENT).unwrap();
    let joined = format!("\u{feff}{}\n{}{}", sign(&vendor), sign(&site), sign(&site));
    let both = [vendor.public().fingerprint(), site.public().fingerprint()].into();
    assert_eq!(signers(PLUGIN_NAMESPACE, CONTENT, &joined.replace('\n', "\r\n")), Ok(both));
    assert_eq!(signers(PLUGIN_NAMESPACE, CONTENT, ""), Ok([].into()));

    for (content, signature, reason) in [
        (&b"altered"[..], sign(&vendor), "does not match"),
        (CONTENT, vendor.sign("git", CONTENT).unwrap(), "is for \"git\""),
        (CONTENT, sign(&vendor)[..100].into(), "not an OpenSSH signature"),
    ] {
        let refusal = signers(PLUGIN_NAMESPACE, content, &signature).unwrap_err();
        assert!(refusal.message.contains(reason), "{refusal}");
    }
}
