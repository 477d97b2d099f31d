mod across;

use serde_json::json;

use super::{guard::Guard, *};
use crate::{
    MachineId, UnitName,
    agent::{Update, Writes},
    commands::{ConfigureModel, Integrate},
    state::{Facts, Interface},
    status::tests::world::World,
    text,
};

const ID: RelationId = RelationId(0);

/// `web` on the first machines, related to `db` on the rest.
fn related(web: u32, db: u32) -> World {
    let mut world = World::settled(web);
    world.deploy("db", "provider", db);
    (web..web + db).for_each(|id| world.bring_up(id));
    world.command::<Integrate>(json!({"ends": ["web", "db"]}));
    (0..web + db).for_each(|id| world.update(id, Update::EnterScope(ID)));
    world
}

impl World {
    fn set_option(&mut self, key: &str, value: &str) {
        self.command::<ConfigureModel>(json!({"set": {key: value}}));
    }

    /// Each port is followed by the endpoints that it is open for.
    fn open_ports(&mut self, machine: u32, ports: &[&str]) {
        let parse = |line: &&str| {
            let mut words = line.split(' ');
            (words.next().unwrap().parse().unwrap(), words.map(|w| w.parse().unwrap()).collect())
        };
        let ports = Some(ports.iter().map(parse).collect());
        self.update(machine, Update::Commit(Writes { sequence: 1, ports, ..Writes::default() }));
    }

    /// Its ingress address and its egress subnets.
    fn addresses_of(&self, unit: &str) -> String {
        let data = &self.model.members.get(&(ID, unit.parse().unwrap())).unwrap().bag.data;
        format!("{} {}", data["ingress-address"], data["egress-subnets"])
    }

    fn overwrite(&mut self, unit: &str, key: &str, value: &str) {
        let (unit, edits) = ((ID, unit.parse().unwrap()), [(key.into(), value.into())].into());
        self.model.members.edit(&unit, |member| member.bag.edit(&edits)).unwrap();
    }

    fn plan_toward_db(&self) -> Plan {
        let relation = self.model.relations.get(&ID).unwrap();
        let (from, to) = (&relation.requirer, &relation.provider);
        self.model.plan_trials(ID, [from, to], &self.model.listeners(to), &Asker::Operator)
    }
}

#[test]
fn bags_follow_egress_subnets_unless_the_charm_chose_its_own() {
    let mut world = related(1, 1);
    assert_eq!(world.addresses_of("db/0"), "192.168.0.1 192.168.0.1/32");
    world.overwrite("web/0", "egress-subnets", "10.9.0.0/16");
    world.set_option("egress-subnets", " 203.0.113.9/24, 192.0.2.8/32,");
    assert_eq!(world.addresses_of("db/0"), "192.168.0.1 192.0.2.8/32,203.0.113.0/24");
    assert_eq!(world.addresses_of("web/0"), "192.168.0.0 10.9.0.0/16");
}

#[test]
fn a_list_of_networks_is_checked() {
    let many = text::list((0..=MAX_NETWORKS).map(|n| format!("10.0.{n}.0/24")));
    for bad in ["10.0.0.1", "10.0.0.0/33", "10.0.0.0/8 10.1.0.0/16", &many] {
        assert!(networks(bad).is_err(), "{bad}");
    }
}

#[test]
fn only_tcp_ports_of_the_relations_endpoint_are_tried() {
    let mut world = related(1, 1);
    world.open_ports(1, &["80 admin", "5432 db", "9000-9009", "53/udp"]);
    let Plan { direction, knocks } = world.plan_toward_db();
    let trials = direction.trials.iter().map(|trial| format!("{} {}", trial.ports, trial.outcome));
    assert_eq!(text::list(trials), "5432/tcp unknown, 9000-9009/tcp unknown, 53/udp skipped");
    let at = knocks[&MachineId::new(0)].iter().map(|(_, at)| at);
    assert_eq!(text::list(at), "192.168.0.1:5432, 192.168.0.1:9000");
}

#[test]
fn past_the_limit_every_unit_still_has_a_part() {
    let mut world = related(30, 30);
    (30..60).for_each(|machine| world.open_ports(machine, &["5432"]));
    let Direction { trials, left_out, .. } = world.plan_toward_db().direction;
    assert_eq!((trials.len(), left_out), (510, 390));
    let units = trials.iter().flat_map(|trial| [&trial.from, &trial.to]);
    assert_eq!(units.collect::<std::collections::BTreeSet<&UnitName>>().len(), 60);
}

#[test]
fn no_agent_is_sent_to_a_metadata_address() {
    let mut world = related(1, 1);
    world.open_ports(1, &["80"]);
    for address in [
        "169.254.169.254",
        "::ffff:169.254.169.254",
        "64:ff9b::a9fe:a9fe",
        "fe80::1",
        "fd00:ec2::254",
        "100.100.100.200",
        "168.63.129.16",
        "0.0.0.0",
        "224.0.0.1",
        "127.0.0.1",
        "metadata.invalid",
        "2852039166",
    ] {
        world.overwrite("db/0", "ingress-address", address);
        let Plan { direction, knocks } = world.plan_toward_db();
        assert!(knocks.is_empty(), "{address}");
        assert_eq!(direction.trials[0].outcome, Outcome::Skipped);
    }
}

#[test]
fn a_consumer_aims_inside_only_where_the_offering_model_says_so() {
    let mut world = related(1, 1);
    let addresses = vec!["198.51.100.5/24".parse().unwrap()];
    let facts = Facts {
        interfaces: vec![Interface { name: "eth1".into(), mac: String::new(), addresses }],
        ..world.model.machine(MachineId::new(0)).unwrap().facts().unwrap().clone()
    };
    let asker = Asker::Consumer { vouched: ["10.7.0.7".parse().unwrap()].into() };
    let anywhere = "0.0.0.0/0,::/0";
    for (allow, address, permitted) in [
        (anywhere, "203.0.113.9", true),
        (anywhere, "10.7.0.7", true),
        (anywhere, "10.7.0.8", false),
        (anywhere, "::ffff:10.7.0.8", false),
        (anywhere, "fd00::8", false),
        (anywhere, "100.64.0.1", false),
        (anywhere, "198.51.100.6", false),
        ("0.0.0.0/0,10.7.0.0/16", "10.7.0.8", true),
        ("10.7.0.0/16", "203.0.113.9", false),
        ("192.168.0.0/16", "192.168.0.1", false),
        ("169.254.0.0/16", "169.254.169.254", false),
        ("127.0.0.0/8", "127.0.0.1", false),
    ] {
        world.set_option("saas-ingress-allow", allow);
        let decision = Guard::new(&world.model, &asker).permit(address, &facts);
        assert_eq!(decision.is_ok(), permitted, "{address} under {allow}: {decision:?}");
    }
}
