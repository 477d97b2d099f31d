//! The dev cloud through its API, with real processes.
#![cfg(test)]

mod rig;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rig::{Rig, file, is_running, pids, text, until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

/// Leaves a child, and a daemon with no parent, session or environment in common with it.
const DAEMONS: &str = r#"#!/bin/sh
sh -c 'echo $$ >>pids; exec sleep 600' &
setsid -f env -i sh -c 'trap "" TERM HUP; echo $$ >>pids; exec sleep 600'
"#;

fn signal(pid: &Value, signal: Signal) {
    kill_process(Pid::from_raw(pid.as_i64().unwrap() as i32).unwrap(), signal).unwrap();
}

#[test]
fn a_script_runs_in_a_clean_environment() {
    let cloud = Rig::new();
    let machine = cloud.boot(
        "#!/bin/sh\necho \"$COVEN_INSTANCE $COVEN_ADDRESS $COVEN_ROOT [$LEAK$HOME]\"; exit 3",
    );
    let [id, address, root] = ["id", "address", "root"].map(|field| text(&machine[field]));
    assert!(address.starts_with("127.") && !address.starts_with("127.0."));
    assert!(
        cloud
            .console(&machine, "finished with status 3")
            .contains(&format!("{id} {address} {root} []\n"))
    );
}

#[test]
fn cloud_config_writes_files_and_runs_commands() {
    let cloud = Rig::new();
    let machine = cloud.boot(concat!(
        "\u{feff}#cloud-config\r\n",
        "packages: [vim]\r\n",
        "write_files:\n",
        "- {path: /etc/a, content: b25l, encoding: b64}\n",
        "- {path: /etc/a, content: ' two', append: true, permissions: '0600'}\n",
        "runcmd:\n",
        "- cat \"$COVEN_ROOT/etc/a\"\n",
        "- [echo, \" it's $literal\"]\n",
    ));
    let console = cloud.console(&machine, "finished with status 0");
    assert!(
        console.contains("skipped cloud-config key \"packages\"\none two it's $literal\n"),
        "{console}"
    );
    assert_eq!(fs::metadata(file(&machine, "etc/a")).unwrap().permissions().mode() & 0o777, 0o600);

    let json = cloud.boot("#cloud-config\n{\"runcmd\": [\"echo from JSON\"]}");
    cloud.console(&json, "from JSON");
    for nothing in ["", "#cloud-config\n"] {
        cloud.console(&cloud.boot(nothing), "finished with status 0");
    }
}

#[test]
fn bad_user_data_is_explained_on_the_console() {
    let cloud = Rig::new();
    for (user_data, why) in [
        ("echo hello", "starts with neither"),
        ("#cloud-config\nruncmd: [", "cannot read the cloud-config"),
        ("#cloud-config\nwrite_files: [{path: /../escape}]", "is not a file inside the machine"),
    ] {
        cloud.console(&cloud.boot(user_data), why);
    }
}

#[test]
fn a_key_makes_one_machine_however_many_ask() {
    let cloud = Rig::new();
    let create = || {
        cloud.ok("POST /v1/machines", json!({"key": "k", "marks": {"model": "a"}}))["id"].clone()
    };
    let ids = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(create)).map(|thread| thread.join().unwrap())
    });
    assert!(ids.iter().all(|id| *id == ids[0]));

    let count = |query| {
        cloud.ok(&format!("GET /v1/machines{query}"), Value::Null)["machines"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(["", "?model=a", "?model=b"].map(count), [1, 1, 0]);
    cloud.ok(&format!("PATCH /v1/machines/{}/marks", text(&ids[0])), json!({"model": "b"}));
    assert_eq!(["?model=a", "?model=b"].map(count), [0, 1]);
}

#[test]
fn a_refused_create_makes_nothing() {
    let cloud = Rig::new();
    for request in [
        json!({"key": ""}),
        json!({"key": "k", "zone": "moon"}),
        json!({"key": "k", "colour": "red"}),
        json!({"key": "k", "user_data": "?"}),
        json!({"key": "k", "files": {"../x": ""}}),
        json!({"key": "k", "hardware": {"arch": "vax"}}),
    ] {
        assert_eq!(cloud.call("POST /v1/machines", request).1["code"], "invalid");
    }
    assert!(!cloud.dir.join("machines").exists());
}

#[test]
fn limits_refuse_machines_until_there_is_room() {
    let cloud = Rig::new();
    cloud.ok("PUT /v1/limits", json!({"quota": 1, "capacity": {"zone-a": 0}}));
    let create = |key, zone: Option<&str>| {
        cloud.call("POST /v1/machines", json!({"key": key, "zone": zone})).1
    };
    assert_eq!(create("1", Some("zone-a"))["code"], "no-capacity");
    let first = create("1", None);
    assert_eq!(first["zone"], "zone-b");
    assert_eq!(create("1", None)["id"], first["id"]);
    assert_eq!(create("2", Some("zone-c"))["code"], "quota");
    cloud.on("DELETE", &first, "");
    assert_eq!(create("2", Some("zone-c"))["zone"], "zone-c");
}

#[test]
fn deleting_a_machine_ends_its_daemons_and_nobody_else_s() {
    let cloud = Rig::new();
    let (doomed, bystander) = (cloud.boot(DAEMONS), cloud.boot(DAEMONS));
    let (ended, spared) = (pids(&doomed, 2), pids(&bystander, 2));
    fs::create_dir_all(file(&doomed, "locked/inside")).unwrap();
    fs::set_permissions(file(&doomed, "locked"), fs::Permissions::from_mode(0o500)).unwrap();
    signal(&doomed["pid"], Signal::STOP);

    cloud.on("DELETE", &doomed, "");
    assert!(!ended.iter().any(is_running) && !is_running(&doomed["pid"]));
    assert!(!file(&doomed, "").exists());
    assert!(spared.iter().all(is_running));
    assert_eq!(
        cloud.call(&format!("DELETE /v1/machines/{}", text(&doomed["id"])), Value::Null).0,
        404
    );
}

#[test]
fn a_killed_init_leaves_a_stopped_machine_that_can_be_deleted() {
    let cloud = Rig::new();
    let machine = cloud.boot("#!/bin/sh\necho $$ >pids; exec sleep 600");
    let orphan = pids(&machine, 1)[0];
    until("the exec", || {
        fs::read(format!("/proc/{orphan}/cmdline")).unwrap().starts_with(b"sleep")
    });
    signal(&machine["pid"], Signal::KILL);
    until("the machine to stop", || cloud.on("GET", &machine, "")["state"] == "stopped");
    cloud.on("DELETE", &machine, "");
    assert!(!is_running(orphan));
}

#[test]
fn a_later_boot_runs_rc_local_and_not_the_user_data() {
    let cloud = Rig::new();
    let machine =
        cloud.boot(&format!("{DAEMONS}echo first; mkdir etc run; echo 'echo again' >etc/rc.local"));
    cloud.console(&machine, "finished");
    let daemons = pids(&machine, 2);
    assert_eq!(cloud.on("POST", &machine, "/stop")["state"], "stopped");
    assert!(!daemons.iter().any(is_running));
    assert_eq!(cloud.on("POST", &machine, "/start")["address"], machine["address"]);
    assert_eq!(cloud.console(&machine, "again").matches("first").count(), 1);
    assert!(!file(&machine, "run").exists());
}

#[test]
fn a_machine_takes_an_address_and_files() {
    let cloud = Rig::new();
    let request =
        json!({"key": "k", "address": "127.9.9.9", "files": {"/etc/seed": "text"}, "start": false});
    let machine = cloud.ok("POST /v1/machines", request);
    assert_eq!((text(&machine["address"]), text(&machine["state"])), ("127.9.9.9", "stopped"));
    assert_eq!(fs::read_to_string(file(&machine, "etc/seed")).unwrap(), "text");
}

#[test]
fn machines_outlive_a_killed_server() {
    let mut cloud = Rig::new();
    let (running, downed, stopped) = (cloud.boot(DAEMONS), cloud.boot(""), cloud.boot(""));
    let daemons = pids(&running, 2);
    cloud.on("POST", &stopped, "/stop");
    cloud.kill_server();
    signal(&downed["pid"], Signal::KILL);
    until("the init to end", || !is_running(&downed["pid"]));

    cloud.start_server();
    assert_eq!(cloud.on("GET", &running, ""), running);
    assert!(daemons.iter().all(is_running));
    assert_eq!(cloud.on("GET", &downed, "")["state"], "running");
    assert_eq!(cloud.on("GET", &stopped, "")["state"], "stopped");
}

#[test]
fn a_second_server_leaves_the_first_in_charge() {
    let cloud = Rig::new();
    assert!(rig::server(&cloud.dir).status().unwrap().success());
    assert_eq!(cloud.ok("GET /v1/zones", Value::Null)["zones"][2], "zone-c");
}

#[test]
fn shutting_down_leaves_no_process_with_or_without_a_server() {
    for killed in [false, true] {
        let mut cloud = Rig::named(&"a long name ".repeat(10));
        let machine = cloud.boot(DAEMONS);
        let daemons = pids(&machine, 2);
        let socket = coven_devcloud::socket(&cloud.dir);
        assert_eq!(fs::read_link(cloud.dir.join("api.sock")).unwrap(), socket);
        if killed {
            cloud.kill_server();
        }
        coven_devcloud::shut_down(&cloud.dir).unwrap();
        assert!(
            !daemons.iter().any(is_running)
                && !is_running(&machine["pid"])
                && !is_running(cloud.server_pid())
        );
        assert!(!socket.parent().unwrap().exists() && !cloud.dir.join("machines").exists());
    }
}

#[test]
fn removing_the_directory_ends_everything() {
    let cloud = Rig::new();
    let machine = cloud.boot(DAEMONS);
    let daemons = pids(&machine, 2);
    cloud.console(&machine, "finished");
    fs::remove_dir_all(&cloud.dir).unwrap();
    until("the processes to end", || {
        !daemons.iter().any(is_running) && !is_running(cloud.server_pid())
    });
}
