//! Runs the real script, with the real `sh` and `curl`.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::PermissionsExt,
};

use serde_json::{Value, json};

use super::{rig::*, *};

const AGENT_PATH: &str = "var/lib/coven/coven-agent";

/// Fails the first time, and then runs for as long as the file `alive` is there.
const AGENT: &[u8] = br#"#!/bin/sh
[ "$1" = run ] || exit 2
cd "$COVEN_ROOT" || exit 0
echo "hello from the agent" >&2
echo run >>runs
[ "$(wc -l <runs)" -gt 1 ] || exit 1
while [ -e alive ]; do sleep 0.05; done
"#;

const TOKEN: &str = "s3cret.'\"$(touch pwned)`touch pwned`\\";

fn first_boot(authority: &Authority, addresses: &[&str], agent: &[u8]) -> FirstBoot {
    FirstBoot {
        enrolment: Enrolment {
            addresses: addresses.iter().map(|&address| address.into()).collect(),
            ca_certificate: authority.pem(),
            model: "6c1f0a52-8a3e-4c07-9d55-0b9e7f3a2d41".parse().unwrap(),
            machine: MachineId::new(3),
            token: Secret::new(TOKEN),
        },
        agents: Arch::ALL.map(|arch| (arch, Digest::of(agent))).into(),
        ssh_keys: Vec::new(),
        host_key: None,
        report: None,
        site: Site::default(),
    }
}

fn cloud_config(boot: &FirstBoot) -> Value {
    serde_json::from_str(boot.user_data().strip_prefix("#cloud-config\n").unwrap()).unwrap()
}

/// Does as cloud-init would, with `prefix` before the command.
fn boot_up(machine: &mut Machine, boot: &FirstBoot, prefix: &str) {
    let config = cloud_config(boot);
    let text = |pointer| config.pointer(pointer).and_then(Value::as_str).unwrap();
    machine.write(&text("/write_files/0/path")[1..], text("/write_files/0/content"));
    machine.run(&format!("{prefix} {}", text("/runcmd/0")));
}

fn wait_for_runs(machine: &Machine, runs: usize) {
    machine.wait_until("ran the agent", |machine| machine.read("runs").lines().count() >= runs);
}

fn wait_for_line(machine: &Machine, line: &str) {
    machine.wait_until(line, |machine| machine.read("console").contains(line));
}

#[test]
fn the_agent_is_installed_and_kept_running_until_its_machine_is_removed() {
    let authority = Authority::new();
    let (server, (_held, closed)) = (authority.serve(200, AGENT), closed_port());
    let boot = first_boot(&authority, &[&closed, &server.address], AGENT);
    let mut machine = Machine::new();
    machine.write("alive", "");
    machine.write("etc/rc.local", "#!/bin/sh\necho mine\nexit 0\n");
    let spy = "#!/bin/sh\n{ echo \"$@\"; env; } >>exposed\nPATH=${PATH#*:} exec curl \"$@\"\n";
    machine.write("bin/curl", spy);
    machine.write("script", &boot.script());
    machine.run("export bearer=inherited; sh <script");
    wait_for_line(&machine, "exit 0");
    wait_for_runs(&machine, 2);

    assert_eq!(machine.report().stage, Some(Stage::AgentStarted));
    assert_eq!(machine.report().addresses[&server.address], Verdict::Reached);
    let request = server.requests.lock().unwrap().pop().unwrap();
    assert!(request.starts_with(&format!("GET {AGENT_ROUTE}{} ", Arch::NATIVE.kernel_name())));
    let bearer = request.lines().find_map(|line| line.strip_prefix("Authorization: Bearer "));
    let Enrolment { model, machine: id, token, .. } = boot.enrolment.clone();
    assert_eq!(bearer.unwrap().parse(), Ok(Bearer { model, machine: id, token }));

    let saved: Enrolment = serde_json::from_str(&machine.read(ENROLMENT_PATH)).unwrap();
    assert_eq!(saved, boot.enrolment);
    let mode = fs::metadata(machine.path(ENROLMENT_PATH)).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    assert!(machine.read("exposed").contains("--connect-to"));
    assert!(!(machine.read("exposed") + &machine.read("console")).contains("s3cret"));
    assert!(!machine.path("pwned").exists());
    assert!(machine.read("var/log/juju/machine-3.log").contains("hello from the agent"));

    fs::remove_file(machine.path("alive")).unwrap();
    let keeper = File::open(machine.path("var/lib/coven/keep-agent.lock")).unwrap();
    machine.wait_until("let the agent go", |_| keeper.try_lock().is_ok());
    keeper.unlock().unwrap();
    assert_eq!(machine.read("runs"), "run\nrun\n");

    machine.run("etc/rc.local");
    wait_for_runs(&machine, 3);
    wait_for_line(&machine, "mine");
}

#[test]
fn each_address_gets_its_verdict_and_the_script_carries_on_in_the_background() {
    let authority = Authority::new();
    let (_held, closed) = closed_port();
    let controller = authority.serve(403, b"no");
    let expected = [
        (closed, Verdict::Refused),
        (Authority::new().serve(200, AGENT).address, Verdict::Tls),
        (authority.serve_from(3000, 200, AGENT).address, Verdict::Clock),
        (listen(|mut socket| drop(socket.read(&mut [0]))), Verdict::CutOff),
        (controller.address.clone(), Verdict::Rejected(403)),
    ];
    let addresses: Vec<_> = expected.iter().map(|(address, _)| address.as_str()).collect();
    let mut machine = Machine::new();
    machine.write("var/lib/cloud/scripts/per-boot/other", "");
    let report = Some(r#"printf '%s\n' "$1" >>"$COVEN_ROOT/reported""#.into());
    let boot = FirstBoot { report, ..first_boot(&authority, &addresses, AGENT) };
    boot_up(&mut machine, &boot, "COVEN_BOOT_PATIENCE=0");
    wait_for_line(&machine, "exit 0");
    machine.wait_until("gave every verdict, and tried again", |machine| {
        machine.report().addresses == expected.clone().into()
            && controller.requests.lock().unwrap().len() >= 3
    });
    let per_boot = machine.path("var/lib/cloud/scripts/per-boot/coven");
    assert!(per_boot.exists());

    *controller.reply.lock().unwrap() = (200, AGENT.into());
    machine.wait_until("started", |machine| machine.read("reported").contains("agent started"));
    wait_for_runs(&machine, 2);
    assert!(!per_boot.exists());

    let (console, reported) = (machine.read("console"), machine.read("reported"));
    for address in addresses {
        let about = format!(" {address} ");
        let lines: Vec<_> = console.lines().filter(|line| line.contains(&about)).collect();
        assert!(lines.windows(2).all(|pair| pair[0] != pair[1]), "{console}");
    }
    for line in console.lines().filter(|line| *line != "exit 0") {
        assert_eq!(reported.lines().filter(|other| *other == line).count(), 1, "{line}");
    }
}

/// Loopback cannot stage these, so a stand-in says what curl says.
#[test]
fn failures_of_the_network_are_told_apart() {
    let cases = [
        ("a.invalid:1", 6, "Could not resolve host: a.invalid", Verdict::Dns),
        (
            "127.0.0.1:2",
            7,
            "connect to 127.0.0.1 port 2 failed: No route to host",
            Verdict::NoRoute,
        ),
        ("[::1]:3", 7, "Immediate connect fail for ::1: Network is unreachable", Verdict::NoRoute),
        ("127.0.0.1:4", 28, "Timeout was reached", Verdict::TimedOut),
    ];
    let arms = cases.map(|(address, status, words, _)| {
        format!("*'::{address} '*) echo '* {words}' >&2; exit {status} ;;\n")
    });
    let mut machine = Machine::new();
    machine.write("bin/curl", &format!("#!/bin/sh\ncase \"$*\" in\n{}esac\n", arms.concat()));
    boot_up(&mut machine, &first_boot(&Authority::new(), &cases.map(|case| case.0), AGENT), "");
    machine.wait_until("tried them all", |machine| machine.report().addresses.len() == 4);
    let expected = cases.map(|(address, _, _, verdict)| (address.into(), verdict));
    assert_eq!(machine.report().addresses, expected.into());
}

#[test]
fn an_agent_that_is_wrong_missing_or_cannot_run_is_reported() {
    let authority = Authority::new();
    let foreign = b"\x7fELF\0\0\0\0";
    let server = authority.serve(200, foreign);
    let boot = |agent| first_boot(&authority, &[&server.address], agent);
    let missing = FirstBoot { agents: BTreeMap::new(), ..boot(AGENT) };
    for (boot, stage, trouble) in [
        (boot(AGENT), Stage::Began, "agent not fetched: the download has the wrong digest"),
        (missing, Stage::Began, "agent not fetched: the controller has no agent for"),
        (boot(foreign), Stage::AgentFetched, "agent not started: "),
    ] {
        let mut machine = Machine::new();
        boot_up(&mut machine, &boot, "");
        machine.wait_until("complained", |machine| machine.report().trouble.is_some());
        let report = machine.report();
        assert!(report.trouble.unwrap().starts_with(trouble), "{}", machine.read("console"));
        assert_eq!(report.stage, Some(stage));
        assert_eq!(machine.path(AGENT_PATH).exists(), stage == Stage::AgentFetched);
    }
}

#[test]
fn user_data_keeps_text_as_text_and_fits_in_16_kib() {
    let authority = Authority::new();
    let mut boot = first_boot(&authority, &["controller.example.com:17070"; 8], AGENT);
    let keys = |config: Value| crate::text::list(config.as_object().unwrap().keys());
    assert_eq!(keys(cloud_config(&boot)), "runcmd, write_files");

    boot.report = Some("x".repeat(2000));
    boot.ssh_keys = vec![format!("ssh-rsa {} é\u{85}\u{2028}\nruncmd: [x]", "A".repeat(716)); 3];
    boot.site = Site {
        apt_mirror: Some("http://mirror/ubuntu".into()),
        snap_proxy: Some("http://snaps/$(id)".into()),
        ca_certificates: vec![authority.pem()],
    };
    let (user_data, config) = (boot.user_data(), cloud_config(&boot));
    assert!(user_data.len() < 16 << 10, "{} bytes", user_data.len());
    assert!(!user_data.contains(['\u{85}', '\u{2028}']));
    assert_eq!(config["ssh_authorized_keys"], json!(boot.ssh_keys));
    assert_eq!(config["snap"]["commands"][0][4], "http://snaps/$(id)");
    assert_eq!(keys(config), "apt, ca_certs, runcmd, snap, ssh_authorized_keys, write_files");
}
