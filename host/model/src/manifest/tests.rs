use super::*;
use crate::Secret;

const HEAD: &str = "name = 'acme'\nversion = '1.0.0'\ncloud-type = 'acme'\n";

/// The examples of the manual, joined, are one manifest.
fn documented() -> Manifest {
    let manual = include_str!("../../../../docs/manifest.md");
    let blocks = manual.split("```toml\n").skip(1).filter_map(|rest| rest.split("```").next());
    Manifest::from_toml(&blocks.collect::<String>()).unwrap()
}

fn credential(auth_type: &str, attributes: &[(&str, &str)]) -> Credential {
    let attributes = attributes.iter().map(|(k, v)| (k.to_string(), Secret::new(*v))).collect();
    Credential { auth_type: auth_type.into(), attributes }
}

#[test]
fn the_manual_shows_every_scheme_and_survives_the_wire() {
    let manifest = documented();
    let schemes: BTreeSet<_> = manifest.auth.iter().map(|auth| auth.signing.scheme()).collect();
    assert_eq!(schemes.len(), 8);
    let json = serde_json::to_string(&manifest).unwrap();
    assert_eq!(serde_json::from_str::<Manifest>(&json).unwrap(), manifest);
}

#[test]
fn known_clouds_get_an_endpoint_in_each_region() {
    let manifest = documented();
    let cloud = &manifest.clouds()[&"acme".parse().unwrap()];
    let endpoint = |name| cloud.endpoints_in(cloud.region(name).unwrap()).api.unwrap();
    assert_eq!(endpoint(None), "https://api.north.acme.example");
    assert_eq!(endpoint(Some("moon")), "https://moon.example");
    let name = |at| manifest.known_cloud_at(at).map(|known| known.name.as_str());
    assert_eq!(name(Some("https://api.south.acme.example/")), Some("acme"));
    assert_eq!(name(None), Some("acme-local"));
    assert_eq!(name(Some("https://elsewhere.example")), None);
}

#[test]
fn a_manifest_with_a_mark_and_windows_line_ends_reads_the_same() {
    let text = format!("{HEAD}boot-report = '''\na\nb'''\n[[auth]]\ntype = 'empty'\n");
    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(Manifest::from_toml(&saved).unwrap(), Manifest::from_toml(&text).unwrap());
}

#[test]
fn a_bad_manifest_is_refused_with_the_reason() {
    let auth =
        "[[auth]]\ntype = 'a'\nattributes = [{ name = 'u' }, { name = 'p', secret = true }]\n";
    let login = "[auth.signing]\nscheme = 'login'\nform = {}\ntoken-header = 't'\nheaders = {}\n";
    for (before, after, reason) in [
        ("colour = 1", "", "line 4: unknown field `colour`"),
        ("description = \"\\u001b[2J\"", "", "control characters"),
        ("constraints = ['ram']", "", "unknown constraint"),
        ("extra-hosts = ['*.com']", "", "not a host pattern"),
        ("reveal = ['u']", "", "no secret attribute"),
        ("limits = { memory-mib = 9999 }", "", "from 1 to 512"),
        ("config.n = { type = 'int', default = 'x' }", "", "a whole number"),
        ("clouds = [{ name = 'c', endpoint = 'host:80' }]", "", "not a valid endpoint"),
        ("clouds = [{ name = 'c', endpoint = 'https://u:p@h' }]", "", "user name or password"),
        ("", "signing = { scheme = 'oauth1', key = 'u' }", "must be marked secret"),
        ("", "signing = { scheme = 'headers', headers.a = '{q}' }", "no attribute \"q\""),
        ("", "signing = { scheme = 'headers', headers.Host = '{p}' }", "cannot be signed in"),
        ("", &format!("{login}path = '{{p}}'"), "may not be in a path"),
        ("", auth, "given twice"),
    ] {
        let refusal = Manifest::from_toml(&format!("{HEAD}{before}\n{auth}{after}")).unwrap_err();
        assert!(refusal.message.contains(reason), "{before}{after}: {refusal}");
    }
}

#[test]
fn a_credential_is_held_to_its_auth_type() {
    let manifest = documented();
    let check = |auth_type, attributes: &[_]| {
        manifest.check_credential(&credential(auth_type, attributes)).map_err(|why| why.message)
    };
    let user = [("username", "u"), ("password", "p"), ("tenant-id", "t")];
    assert_eq!(check("userpass", &user), Ok(()));
    for (refused, reason) in [
        (check("userpass", &user[..2]), "needs \"tenant-name\" or \"tenant-id\""),
        (check("token", &[("token", "")]), "needs \"token\""),
        (check("token", &[("token", "t"), ("tokn", "t")]), "no attribute \"tokn\""),
        (check("oauth1", &[("api-key", "a:b")]), "not a whole API key"),
        (check("magic", &[]), "no auth type \"magic\""),
    ] {
        assert!(refused.unwrap_err().contains(reason), "{reason}");
    }
}

#[test]
fn only_declared_constraints_and_options_pass() {
    let manifest = documented();
    assert!(manifest.check_constraints(&"mem=1G tags=".parse().unwrap()).is_ok());
    assert!(manifest.check_constraints(&"tags=a".parse().unwrap()).is_err());
    let given = Settings::from([("other".into(), "x".into()), ("public".into(), "YES".into())]);
    let own = Settings::from([("network".into(), "main".into()), ("public".into(), "true".into())]);
    assert_eq!(manifest.own_config(&given).unwrap(), own);
}

#[test]
fn a_host_pattern_matches_whole_labels_and_one_port() {
    let pattern: HostPattern = "*.example.com".parse().unwrap();
    let matches = |url: &str| pattern.matches(&url.parse().unwrap());
    assert!(matches("https://a.b.EXAMPLE.com:443/x"));
    for other in [
        "https://example.com",
        "https://badexample.com",
        "https://a.example.com.evil.test",
        "https://a.example.com@evil.test",
        "http://a.example.com",
        "https://a.example.com:8443",
    ] {
        assert!(!matches(other), "{other}");
    }
}

#[test]
fn a_template_takes_the_first_value_and_never_rereads_it() {
    let fill =
        |text: &str| text.parse::<Template>().unwrap().fill(|name| (name == "b").then_some("{b}"));
    assert_eq!(fill("<{a|b|'c'}> {a|'c'}").unwrap(), "<{b}> c");
    assert_eq!(fill("x{a}"), None);
}
