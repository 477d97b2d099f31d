use std::time::Duration;

use coven_sdk::testing::{self, Script};
use coven_sdk::{Address, Attributes};

use super::*;

const KEY: &str = "0123456789abcdef";

fn setup() -> (Script, Ec2) {
    (Script::start(), Ec2::new(testing::target()).unwrap())
}

/// Expects an action, which may be followed by some of its parameters.
fn expect(cloud: &Script, action: &str, body: &str) {
    let reply = format!("<AResponse xmlns='http://ec2.test/doc'>{body}</AResponse>");
    cloud.expect(&format!("POST /?Action={action}")).text(200, &reply);
}

fn refuse(cloud: &Script, action: &str, status: u16, code: &str, words: &str) {
    let error = format!("<Error><Code>{code}</Code><Message>{words}</Message></Error>");
    let reply = format!("<Response><Errors>{error}</Errors></Response>");
    cloud.expect(&format!("POST /?Action={action}")).text(status, &reply);
}

fn set(name: &str, items: impl IntoIterator<Item: AsRef<str>>) -> String {
    let items = items.into_iter().map(|item| format!("<item>{}</item>", item.as_ref()));
    format!("<{name}>{}</{name}>", items.collect::<String>())
}

fn instance(id: &str, key: &str, state: &str) -> String {
    let target = testing::target();
    let tags =
        target.marks(key).map(|(key, value)| format!("<key>{key}</key><value>{value}</value>"));
    let state = format!("<instanceState><name>{state}</name></instanceState>");
    format!("<instanceId>{id}</instanceId>{state}{}", set("tagSet", tags))
}

fn listing(instances: &[String]) -> String {
    set("reservationSet", [set("instancesSet", instances)])
}

fn expect_vpc(cloud: &Script) {
    expect(cloud, "DescribeVpcs", &set("vpcSet", ["<vpcId>vpc-1</vpcId>"]));
}

fn expect_subnets(cloud: &Script) {
    let subnet = |id: &str, zone: &str, default: bool| {
        format!(
            "<subnetId>{id}</subnetId><availabilityZone>{zone}</availabilityZone>\
             <cidrBlock>10.0.0.0/24</cidrBlock><defaultForAz>{default}</defaultForAz>"
        )
    };
    expect_vpc(cloud);
    let subnets =
        [subnet("extra-a", "a", false), subnet("in-a", "a", true), subnet("in-b", "b", true)];
    expect(cloud, "DescribeSubnets&Filter.1.Value.1=vpc-1", &set("subnetSet", subnets));
}

fn expect_choices(cloud: &Script, offered: &[&str]) {
    expect_subnets(cloud);
    let image = |id: &str, day: &str| {
        format!(
            "<imageId>{id}</imageId><architecture>x86_64</architecture><creationDate>{day}</creationDate>"
        )
    };
    let images = [image("old", "2025-01"), image("new", "2025-06"), image("older", "2024-05")];
    let name = "ubuntu/images/hvm-ssd*/ubuntu-*-24.04-amd64-server-*";
    let action = format!("DescribeImages&Owner.1=099720109477&Filter.1.Value.1={name}");
    expect(cloud, &action, &set("imagesSet", images));
    let types = [
        ("m6a.large", 2, 8192),
        ("t3.nano", 2, 512),
        ("t3.small", 2, 2048),
        ("t3a.small", 2, 2048),
        ("t3.xlarge", 4, 16384),
        ("c6a.xlarge", 4, 8192),
    ];
    let types = types.map(|(name, cores, mib)| {
        format!(
            "<instanceType>{name}</instanceType><vCpuInfo><defaultVCpus>{cores}</defaultVCpus>\
             </vCpuInfo><memoryInfo><sizeInMiB>{mib}</sizeInMiB></memoryInfo>"
        )
    });
    expect(cloud, "DescribeInstanceTypes", &set("instanceTypeSet", types));
    let offered = offered.iter().map(|name| format!("<instanceType>{name}</instanceType>"));
    expect(cloud, "DescribeInstanceTypeOfferings", &set("instanceTypeOfferingSet", offered));
}

fn spec() -> Spec {
    let mut spec = testing::spec();
    spec.zone = Some("a".into());
    spec
}

fn memo_of(step: Result<Started>) -> Memo {
    match step.unwrap() {
        Started::Working { memo, .. } => memo,
        done => panic!("{done:?}"),
    }
}

fn planned(cloud: &Script, plugin: &Ec2, spec: &Spec) -> Memo {
    expect_choices(cloud, &["t3.nano", "t3.small", "m6a.large", "t3.xlarge", "c6a.xlarge"]);
    memo_of(plugin.start(spec, &Memo::default()))
}

fn created(cloud: &Script, plugin: &Ec2, spec: &Spec, parameters: &str) -> Memo {
    let memo = planned(cloud, plugin, spec);
    expect(cloud, "DescribeInstances", "");
    let reply = set("instancesSet", ["<instanceId>i-1</instanceId>"]);
    expect(cloud, &format!("RunInstances{parameters}"), &reply);
    memo_of(plugin.start(spec, &memo))
}

#[test]
fn starts_the_cheapest_type_that_the_zone_offers() {
    let (cloud, plugin) = setup();
    let parameters = format!(
        "&InstanceType=t3.small&ImageId=new&SubnetId=in-a&ClientToken=coven-{KEY}\
         &UserData=I2Nsb3VkLWNvbmZpZwo%3D&MetadataOptions.HttpTokens=required\
         &BlockDeviceMapping.1.Ebs.VolumeSize=8&BlockDeviceMapping.1.Ebs.DeleteOnTermination=true"
    );
    let memo = created(&cloud, &plugin, &spec(), &parameters);
    expect(&cloud, "DescribeInstances", &listing(&[instance("i-1", KEY, "pending")]));
    let memo = memo_of(plugin.start(&spec(), &memo));
    expect(&cloud, "DescribeInstances", &listing(&[instance("i-1", KEY, "running")]));
    assert_eq!(plugin.start(&spec(), &memo), Ok(Started::Done("i-1".into())));
}

#[test]
fn honours_constraints_and_placement() {
    let (cloud, plugin) = setup();
    let mut spec = spec();
    spec.at_least.cores = Some(4);
    spec.at_least.root_disk_mib = Some(20481);
    spec.constraints = [("allocate-public-ip", "false"), ("instance-role", "web")].into();
    spec.placement = Some("subnet=in-b".into());
    let parameters = "&InstanceType=c6a.xlarge&BlockDeviceMapping.1.Ebs.VolumeSize=21\
        &NetworkInterface.1.SubnetId=in-b&NetworkInterface.1.AssociatePublicIpAddress=false\
        &IamInstanceProfile.Name=web";
    created(&cloud, &plugin, &spec, parameters);
}

#[test]
fn a_zone_without_a_fitting_type_or_a_subnet_has_no_capacity() {
    let (cloud, plugin) = setup();
    expect_choices(&cloud, &["t3.nano"]);
    assert_eq!(plugin.start(&spec(), &Memo::default()).unwrap_err().kind, ErrorKind::NoCapacity);
    expect_subnets(&cloud);
    let mut elsewhere = spec();
    elsewhere.zone = Some("c".into());
    let error = plugin.start(&elsewhere, &Memo::default());
    assert_eq!(error.unwrap_err().kind, ErrorKind::NoCapacity);
}

#[test]
fn images_come_from_the_partitions_or_the_sites_owner() {
    let own = Attributes::from([("image-owner", "self"), ("image-name", "gold-{version}")]);
    for (region, config, parameters) in [
        ("cn-north-1", Attributes::default(), "Owner.1=837727238323"),
        ("us-gov-west-1", Attributes::default(), "Owner.1=513442679011"),
        ("us-east-1", own, "Owner.1=self&Filter.1.Value.1=gold-24.04"),
    ] {
        let cloud = Script::start();
        let mut target = testing::target();
        target.region = Some(region.into());
        target.config = config;
        let plugin = Ec2::new(target);
        expect(&cloud, &format!("DescribeImages&{parameters}"), "");
        assert_eq!(plugin.unwrap().image(&spec(), None).err().unwrap().kind, ErrorKind::Invalid);
    }
}

#[test]
fn a_lost_reply_is_followed_by_the_same_request_or_none() {
    let (cloud, plugin) = setup();
    let memo = planned(&cloud, &plugin, &spec());
    for _ in 0..2 {
        expect(&cloud, "DescribeInstances", "");
        cloud.expect("POST /?Action=RunInstances").no_reply();
        assert_eq!(plugin.start(&spec(), &memo).unwrap_err().kind, ErrorKind::Unreachable);
    }
    let [.., first, _, second] = &cloud.sent()[..] else { panic!() };
    assert_eq!(first, second);
    expect(&cloud, "DescribeInstances", &listing(&[instance("i-1", KEY, "running")]));
    assert_eq!(plugin.start(&spec(), &memo), Ok(Started::Done("i-1".into())));
}

#[test]
fn a_created_instance_is_waited_for_and_never_created_again() {
    let (cloud, plugin) = setup();
    let memo = created(&cloud, &plugin, &spec(), "");
    let step = |instances: &[String]| {
        expect(&cloud, "DescribeInstances", &listing(instances));
        plugin.start(&spec(), &memo)
    };
    let dead = instance("i-1", KEY, "terminated");
    assert_eq!(memo_of(step(&[])), memo);
    let twin = instance("i-2", KEY, "running");
    assert_eq!(step(&[dead.clone(), twin]), Ok(Started::Done("i-2".into())));

    let reason = "<stateReason><code>Server.InsufficientInstanceCapacity</code></stateReason>";
    assert_eq!(step(&[dead.clone() + reason]).unwrap_err().kind, ErrorKind::NoCapacity);

    cloud.advance(Duration::from_secs(600));
    for error in [step(&[dead]).unwrap_err(), step(&[]).unwrap_err()] {
        assert_eq!(error.kind, ErrorKind::Invalid);
        assert_eq!(error.message, "instance i-1 was created, but has been terminated");
    }
}

#[test]
fn errors_are_told_by_code_and_keep_the_clouds_words() {
    let (cloud, plugin) = setup();
    for (status, code, words, kind) in [
        (401, "AuthFailure", "No", ErrorKind::Unauthorized),
        (400, "RequestExpired", "Late", ErrorKind::Unauthorized),
        (403, "UnauthorizedOperation", "Not that", ErrorKind::Invalid),
        (503, "RequestLimitExceeded", "Slow down", ErrorKind::Transient),
        (500, "InternalError", "Oops", ErrorKind::Transient),
        (500, "InsufficientInstanceCapacity", "Full", ErrorKind::NoCapacity),
        (400, "Unsupported", "Not in your requested Availability Zone", ErrorKind::NoCapacity),
        (400, "VcpuLimitExceeded", "Too many", ErrorKind::Quota),
        (400, "IdempotentParameterMismatch", "Differs", ErrorKind::Transient),
        (400, "InvalidParameterValue", "Bad", ErrorKind::Invalid),
    ] {
        refuse(&cloud, "DescribeInstances", status, code, words);
        let error = plugin.instances(Owner::Model).unwrap_err();
        assert_eq!((error.kind, error.message.as_str(), error.has_code(code)), (kind, words, true));
    }
    refuse(&cloud, "DescribeAvailabilityZones", 403, "UnauthorizedOperation", "Not that");
    assert_eq!(plugin.check().unwrap_err().kind, ErrorKind::Unauthorized);
}

#[test]
fn a_listing_is_whole_or_an_error() {
    let (cloud, plugin) = setup();
    let addresses = "<privateIpAddress>10.0.0.5</privateIpAddress><ipAddress>192.0.2.9</ipAddress>";
    let first =
        listing(&[instance("i-1", KEY, "running") + addresses]) + "<nextToken>2</nextToken>";
    expect(&cloud, "DescribeInstances", &first);
    expect(&cloud, "DescribeInstances&NextToken=2", "<nextToken>3</nextToken>");
    let last = [instance("i-2", "b", "stopped"), "<instanceId>i-bystander</instanceId>".into()];
    expect(&cloud, "DescribeInstances&NextToken=3", &listing(&last));
    let instances = plugin.instances(Owner::Model).unwrap().remove(0).instances;
    assert_eq!(Vec::from_iter(instances.iter().map(|i| i.state)), [State::Running, State::Stopped]);
    assert_eq!(instances[0].addresses[1], Address::public([192, 0, 2, 9].into()));

    expect(&cloud, "DescribeInstances", &first);
    cloud.expect("POST /?NextToken=2").text(200, "<html>Please log in</html>");
    assert_eq!(plugin.instances(Owner::Model).unwrap_err().kind, ErrorKind::Transient);
}

#[test]
fn stop_takes_many_keys_and_spares_what_is_kept() {
    let (cloud, plugin) = setup();
    let (keys, keep) = (["a".to_owned(), "b".to_owned()], ["kept".to_owned()]);
    let spared = [instance("kept", "a", "running"), instance("other", "c", "running")];
    let doomed = [instance("twin", "a", "running"), instance("off", "b", "stopped")];
    expect(&cloud, "DescribeInstances", &listing(&[spared.clone(), doomed].concat()));
    expect(&cloud, "TerminateInstances&InstanceId.1=twin&InstanceId.2=off", "");
    assert!(matches!(plugin.stop(&keys, &keep), Ok(Progress::Working(_))));
    assert_eq!(cloud.sent()[1].parameters().len(), 4);

    expect(&cloud, "DescribeInstances", &listing(&[instance("off", "b", "shutting-down")]));
    assert!(matches!(plugin.stop(&keys, &keep), Ok(Progress::Working(_))));
    expect(&cloud, "DescribeInstances", &listing(&spared));
    assert_eq!(plugin.stop(&keys, &keep), Ok(Progress::Done));
}

fn group(name: &str, ports: &[u16]) -> String {
    let permission = |port| {
        let ports = format!("<fromPort>{port}</fromPort><toPort>{port}</toPort>");
        format!(
            "<ipProtocol>tcp</ipProtocol>{ports}{}",
            set("ipRanges", ["<cidrIp>0.0.0.0/0</cidrIp>"])
        )
    };
    let name = format!("<groupName>coven-{}-{name}</groupName>", testing::target().model_uuid);
    let permissions = set("ipPermissions", ports.iter().map(permission));
    set("securityGroupInfo", [format!("<groupId>sg-1</groupId>{name}{permissions}")])
}

fn tcp(port: u16, sources: &[&str]) -> Rule {
    Rule::new("tcp", port..=port, sources)
}

#[test]
fn the_models_group_admits_its_members() {
    let (cloud, plugin) = setup();
    expect_vpc(&cloud);
    expect(&cloud, "DescribeSecurityGroups", "");
    expect(&cloud, "CreateSecurityGroup&VpcId=vpc-1", "<groupId>sg-1</groupId>");
    let action = "AuthorizeSecurityGroupIngress&IpPermissions.1.IpProtocol=-1\
        &IpPermissions.1.Groups.1.GroupId=sg-1&IpPermissions.2.FromPort=22";
    expect(&cloud, action, "");
    assert_eq!(plugin.set_ingress("model", &[], &[tcp(22, &["0.0.0.0/0"])]), Ok(Progress::Done));
}

#[test]
fn a_group_ends_with_exactly_its_rules_and_members() {
    let (cloud, plugin) = setup();
    let member = |id, groups: &[&str]| {
        let groups = groups.iter().map(|id| format!("<groupId>{id}</groupId>"));
        instance(id, id, "running") + &set("groupSet", groups)
    };
    expect_vpc(&cloud);
    expect(&cloud, "DescribeSecurityGroups", &group("app-web", &[80, 81]));
    expect(&cloud, "RevokeSecurityGroupIngress&IpPermissions.1.FromPort=81", "");
    expect(&cloud, "AuthorizeSecurityGroupIngress&IpPermissions.1.Ipv6Ranges.1.CidrIpv6=::/0", "");
    let members =
        [member("in", &["m", "sg-1"]), member("join", &["m"]), member("leave", &["sg-1", "m"])];
    expect(&cloud, "DescribeInstances", &listing(&members));
    expect(&cloud, "ModifyInstanceAttribute&InstanceId=join&GroupId.1=m&GroupId.2=sg-1", "");
    expect(&cloud, "ModifyInstanceAttribute&InstanceId=leave&GroupId.1=m", "");
    let (ids, rules) = (["in".into(), "join".into()], [tcp(80, &["0.0.0.0/0", "::/0"])]);
    assert!(matches!(plugin.set_ingress("app-web", &ids, &rules), Ok(Progress::Working(_))));
    assert_eq!(cloud.sent()[6].parameters().len(), 4);
}

#[test]
fn clean_up_waits_for_a_group_in_use() {
    let (cloud, plugin) = setup();
    for (code, is_done) in [("DependencyViolation", false), ("InvalidGroup.NotFound", true)] {
        expect(&cloud, "DescribeSecurityGroups", &group("model", &[]));
        refuse(&cloud, "DeleteSecurityGroup&GroupId=sg-1", 400, code, "No");
        assert_eq!(plugin.clean_up().unwrap() == Progress::Done, is_done);
    }
}

#[test]
fn adopting_tags_another_controllers_instances() {
    let (cloud, plugin) = setup();
    let ours = testing::target().controller_uuid;
    let theirs = instance("i-2", "b", "running").replace(&ours, "old");
    expect(&cloud, "DescribeInstances", &listing(&[instance("i-1", "a", "running"), theirs]));
    expect(&cloud, &format!("CreateTags&ResourceId.1=i-2&Tag.1.Value={ours}"), "");
    assert_eq!(plugin.adopt(), Ok(Progress::Done));
}

#[test]
fn the_boot_log_falls_back_to_the_posted_console() {
    let (cloud, plugin) = setup();
    refuse(&cloud, "GetConsoleOutput&Latest=true", 400, "UnsupportedOperation", "Not Nitro");
    expect(&cloud, "GetConsoleOutput", "<output>Ym9vdGVk</output>");
    assert_eq!(plugin.boot_log("i-1").unwrap(), "booted");
}
