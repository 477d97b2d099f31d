use coven_sdk::serde_json::Value;
use coven_sdk::testing::{self, Script};
use coven_sdk::{Arch, Attributes, ErrorKind, Response, State};

use super::*;
use crate::images::Image;

fn azure() -> Azure {
    let mut target = testing::target();
    target.credential = Attributes::from([("subscription-id", "sub")]);
    target.region = Some("West Europe".into());
    Azure::new(target).unwrap()
}

fn get(kind: Kind, name: &str) -> String {
    format!("GET {}", azure().id(kind, name).trim_end_matches('/'))
}

fn fault(code: &str, message: &str) -> Value {
    json!({"error": {"code": code, "message": message}})
}

fn expect_sizes(cloud: &Script) {
    let sku = |name: &str, cores: u32, gib: f64, generations: &str, restrictions: Value| {
        let capabilities = [
            ("vCPUs", cores.to_string()),
            ("MemoryGB", gib.to_string()),
            ("HyperVGenerations", generations.to_owned()),
        ];
        json!({
            "resourceType": "virtualMachines",
            "name": format!("Standard_{name}"),
            "locationInfo": [{"zones": ["2", "1"]}],
            "capabilities": capabilities.map(|(name, value)| json!({"name": name, "value": value})),
            "restrictions": restrictions,
        })
    };
    let not_in_2 = json!([{"type": "Zone", "restrictionInfo": {"zones": ["2"]}}]);
    let skus = [
        sku("B1ls", 1, 0.5, "V1,V2", json!([])),
        sku("B1ms", 1, 2.0, "V1,V2", json!([{"type": "Location"}])),
        sku("B2s", 2, 4.0, "V1,V2", not_in_2),
        sku("D1_v2", 1, 3.5, "V1", json!([])),
        sku("NC4as_T4_v3", 4, 28.0, "V1,V2", json!([])),
        sku("D8s_v5", 8, 32.0, "V1,V2", json!([])),
    ];
    let request = "GET /subscriptions/sub/providers/Microsoft.Compute/skus";
    cloud.expect(request).json(200, json!({"value": skus}));
}

#[test]
fn chooses_the_cheapest_size_that_the_subscription_may_have_in_the_zone() {
    let cloud = Script::start();
    expect_sizes(&cloud);
    let sizes = azure().sizes().unwrap();
    let choose = |named: &str, cores, zone: &str| {
        let mut spec = testing::spec();
        spec.constraints.set("instance-type", named);
        spec.at_least.cores = cores;
        let chosen = sizes::choose(&sizes, &spec, Some(&zone.to_owned()));
        chosen.map(|size| size.name.as_str()).map_err(|error| error.kind)
    };
    assert_eq!(choose("", None, "1"), Ok("Standard_B2s"));
    assert_eq!(choose("", None, "2"), Ok("Standard_D8s_v5"));
    assert_eq!(choose("b1ls", None, "2"), Ok("Standard_B1ls"));
    assert_eq!(choose("Standard_B2s", None, "2"), Err(ErrorKind::NoCapacity));
    assert_eq!(choose("Standard_B2s", Some(4), "1"), Err(ErrorKind::Invalid));
    assert_eq!(choose("", Some(64), "1"), Err(ErrorKind::Invalid));
}

#[test]
fn names_canonicals_image_for_a_base() {
    let choose = |base: &str, arch| {
        let mut spec = testing::spec();
        spec.base = base.into();
        match Image::choose(&spec, arch, None) {
            Ok(Image::Marketplace { offer, sku, .. }) => Some(format!("{offer}:{sku}")),
            _ => None,
        }
    };
    for (base, arch, image) in [
        ("ubuntu@22.04", Arch::Amd64, Some("0001-com-ubuntu-server-jammy:22_04-lts-gen2")),
        ("ubuntu@24.04", Arch::Arm64, Some("ubuntu-24_04-lts:server-arm64")),
        ("ubuntu@25.04", Arch::Amd64, Some("ubuntu-25_04:server")),
        ("ubuntu@18.04", Arch::Amd64, None),
        ("centos@9", Arch::Amd64, None),
    ] {
        assert_eq!(choose(base, arch).as_deref(), image);
    }
}

#[test]
fn the_code_decides_the_kind_and_the_words_stay_whole() {
    for (status, code, words, kind) in [
        (409, "OperationNotAllowed", "exceeding approved Cores quota", ErrorKind::Quota),
        (409, "OperationNotAllowed", "marked for deletion", ErrorKind::Transient),
        (400, "PublicIPCountLimitReached", "no more than 20", ErrorKind::Quota),
        (409, "SkuNotAvailable", "not in zone 1", ErrorKind::NoCapacity),
        (403, "RequestDisallowedByPolicy", "no public IPs", ErrorKind::Invalid),
        (404, "SubscriptionNotFound", "no such subscription", ErrorKind::Unauthorized),
    ] {
        let error = errors::of_reply(&Response::new(status, fault(code, words).to_string()));
        assert_eq!((error.kind, error.message.as_str()), (kind, words));
        assert!(error.has_code(code));
    }
}

#[test]
fn only_a_missing_resource_group_makes_a_listing_empty() {
    let cloud = Script::start();
    let list = get(Kind::MACHINE, "");
    cloud.expect(&list).json(404, fault("ResourceGroupNotFound", "none"));
    assert_eq!(azure().instances(Owner::Model), Ok(Vec::new()));
    cloud.expect(&list).json(404, fault("SubscriptionNotFound", "none"));
    assert!(azure().instances(Owner::Model).is_err());
    cloud.expect(&list).json(200, json!({"value": [], "nextLink": "https://cloud.test/more"}));
    cloud.expect("GET /more").json(404, fault("ResourceGroupNotFound", "none"));
    assert!(azure().instances(Owner::Model).is_err());
}

#[test]
fn a_controllers_listing_spans_the_subscription_but_not_other_regions() {
    let (cloud, azure) = (Script::start(), azure());
    let machine = |name: &str, location: &str| {
        let mut machine = azure.envelope(Some("key"));
        (machine["id"], machine["name"]) = (json!(format!("/group/{name}")), json!(name));
        machine["location"] = json!(location);
        machine["properties"] = json!({
            "provisioningState": "Succeeded",
            "hardwareProfile": {"vmSize": "Standard_B2s"},
            "storageProfile": {"osDisk": {"diskSizeGB": 30}},
        });
        machine
    };
    let view = json!({"instanceView": {"statuses": [{"code": "PowerState/deallocated"}]}});
    for (list, items) in [
        ("Compute/virtualMachines", json!([machine("a", "westeurope"), machine("b", "eastus")])),
        (
            "Compute/virtualMachines?statusOnly=true",
            json!([{"id": "/GROUP/a", "name": "a", "properties": view}]),
        ),
        ("Network/networkInterfaces", json!([])),
        ("Network/publicIPAddresses", json!([])),
    ] {
        let request = format!("GET /subscriptions/sub/providers/Microsoft.{list}");
        cloud.expect(&request).json(200, json!({"value": items}));
    }
    expect_sizes(&cloud);
    let instances = azure.instances(Owner::Controller).unwrap().remove(0).instances;
    let seen: Vec<_> = instances.iter().map(|each| (each.id.as_str(), each.state)).collect();
    assert_eq!(seen, [("a", State::Stopped)]);
}

#[test]
fn adopting_retags_only_what_another_controller_marked() {
    let (cloud, azure) = (Script::start(), azure());
    let resource = |id: &str, tags| json!({"id": id, "name": "x", "tags": tags, "properties": {}});
    let group = format!("GET /subscriptions/sub/resourcegroups/{}", azure.group);
    cloud.expect(&group).json(200, resource("/group", azure.envelope(None)["tags"].take()));
    let mut items = json!([
        resource("/moved", json!({mark::CONTROLLER: "old"})),
        resource("/other", json!({}))
    ]);
    for kind in Kind::ALL {
        cloud.expect(&get(kind, "")).json(200, json!({"value": items}));
        items = json!([]);
    }
    cloud.expect("PATCH /moved/providers/Microsoft.Resources/tags/default").json(200, json!({}));
    assert_eq!(azure.adopt(), Ok(Progress::Done));
    let tags = json!({mark::CONTROLLER: azure.target.controller_uuid});
    assert_eq!(cloud.sent_json(6), json!({"operation": "Merge", "properties": {"tags": tags}}));
}
