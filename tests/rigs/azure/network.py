"""Microsoft.Network: virtual networks, security groups, interfaces and public addresses."""

import ipaddress
import itertools
import re

from rigs.azure.store import (
    INTERFACE,
    NETWORK,
    PUBLIC_IP,
    SECURITY_GROUP,
    ArmError,
    Json,
    Store,
    set_state,
    state_of,
)
from rigs.rig import Addresses


def addressing(interface: Json) -> Json:
    properties: Json = interface["properties"]["ipConfigurations"][0]["properties"]
    return properties


def values_of(rule: Json, single: str, several: str) -> list[str]:
    """A rule gives one value or a list of them, in different fields."""
    if bool(rule.get(single)) == bool(rule.get(several)):
        message = f"Required security rule parameters are missing: one of {single} and {several}."
        raise ArmError(400, "SecurityRuleParametersMissing", message)
    return rule.get(several) or [rule[single]]


def ports_of(text: str) -> range:
    match = re.fullmatch(r"(\d+)(?:-(\d+))?", "0-65535" if text == "*" else text)
    ports = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
    if not ports or ports[-1] > 65535:
        message = f"Security rule has invalid Port range. Value provided: {text}."
        raise ArmError(400, "SecurityRuleInvalidPortRange", message)
    return ports


def check_rule(rule: Json) -> None:
    if not 100 <= rule["priority"] <= 4096:
        message = f"Security rule has invalid Priority. Value provided: {rule['priority']}."
        raise ArmError(400, "SecurityRuleInvalidPriority", message)
    if len(rule.get("description", "")) > 140:
        raise ArmError(400, "SecurityRuleDescriptionTooLong", "The limit is 140 characters.")
    versions = set()
    for side in ("source", "destination"):
        for ports in values_of(rule, f"{side}PortRange", f"{side}PortRanges"):
            ports_of(ports)
        prefixes = values_of(rule, f"{side}AddressPrefix", f"{side}AddressPrefixes")
        if rule.get(f"{side}AddressPrefix") == "*":
            continue
        try:
            networks = [ipaddress.ip_network(prefix) for prefix in prefixes]
        except ValueError as error:
            raise ArmError(400, "SecurityRuleInvalidAddressPrefix", str(error)) from None
        if any(one.overlaps(other) for one, other in itertools.combinations(networks, 2)):
            message = f"Security rule has overlapping address prefixes: {prefixes}."
            raise ArmError(400, "OverlappingSubnetsNotPermittedInSecurityRule", message)
        versions |= {network.version for network in networks}
    if len(versions) > 1:
        message = "All IP addresses or prefixes in the resource should belong to the same family."
        raise ArmError(
            400, "ResourceCannotContainAddressPrefixesFromDifferentAddressFamilies", message
        )


class Network:
    """Private addresses come from the rig's network, not the subnet, so tests can reach them."""

    def __init__(self, store: Store, addresses: Addresses) -> None:
        self.public_ip_quota = 100
        self._store = store
        self._private = addresses
        self._public = Addresses("192.0.2.0/24")

    def put(self, new: Json, old: Json | None) -> Json:
        if old and state_of(old) in ("Updating", "Deleting"):
            message = f"Another operation on resource {old['id']} is in progress."
            raise ArmError(409, "AnotherOperationInProgress", message)
        {
            SECURITY_GROUP: self._security_group,
            NETWORK: self._network,
            PUBLIC_IP: self._public_ip,
            INTERFACE: self._interface,
        }[new["type"]](new, old)
        set_state(new, "Updating")
        self._store.add(new)
        self._store.later(lambda: set_state(new, "Succeeded"))
        return new

    def _security_group(self, new: Json, old: Json | None) -> None:
        rules = new["properties"].setdefault("securityRules", [])
        for rule in rules:
            properties = rule["properties"]
            check_rule(properties)
            rule["id"] = f"{new['id']}/securityRules/{rule['name']}"
            properties["provisioningState"] = "Succeeded"
            for side in ("source", "destination"):
                properties.setdefault(f"{side}AddressPrefixes", [])
                properties.setdefault(f"{side}PortRanges", [])
        places = {
            (each["properties"]["direction"], each["properties"]["priority"]) for each in rules
        }
        if len(places) < len(rules) or len({each["name"] for each in rules}) < len(rules):
            message = "Rules cannot have the same name, or the same Priority and Direction."
            raise ArmError(400, "SecurityRuleConflict", message)

    def _network(self, new: Json, old: Json | None) -> None:
        spaces = list(
            map(ipaddress.IPv4Network, new["properties"]["addressSpace"]["addressPrefixes"])
        )
        for subnet in new["properties"].setdefault("subnets", []):
            subnet["id"] = f"{new['id']}/subnets/{subnet['name']}"
            prefix = ipaddress.IPv4Network(subnet["properties"]["addressPrefix"])
            if not any(map(prefix.subnet_of, spaces)):
                message = f"Subnet '{subnet['name']}' is outside the virtual network's range."
                raise ArmError(400, "NetcfgSubnetRangeOutsideVnet", message)
            if group := subnet["properties"].get("networkSecurityGroup"):
                self._store.referred_to(group["id"], new["id"])

    def _public_ip(self, new: Json, old: Json | None) -> None:
        if new.get("sku", {}).get("name") != "Standard":
            message = "Cannot create more than 0 IPv4 Basic SKU public IP addresses."
            raise ArmError(400, "IPv4BasicSkuPublicIpCountLimitReached", message)
        if new["properties"].get("publicIPAllocationMethod") != "Static":
            message = f"Standard sku publicIp {new['id']} must have AllocationMethod set to Static."
            raise ArmError(400, "StandardSkuPublicIPAddressesMustBeStatic", message)
        if not old and len(self._store.all(PUBLIC_IP)) >= self.public_ip_quota:
            message = f"Cannot create more than {self.public_ip_quota} public IP addresses."
            raise ArmError(400, "PublicIPCountLimitReached", message)
        new["properties"]["ipAddress"] = (
            old["properties"]["ipAddress"] if old else self._public.take()
        )

    def _interface(self, new: Json, old: Json | None) -> None:
        wanted = addressing(new)
        self.subnet_of(new)
        if public := wanted.get("publicIPAddress"):
            self._store.referred_to(public["id"], new["id"])
            if self._holder(public["id"]) not in (None, old):
                message = f"Public IP address {public['id']} is already allocated."
                raise ArmError(400, "PublicIPAddressInUse", message)
        address = addressing(old)["privateIPAddress"] if old else self._private.take()
        wanted["privateIPAddress"] = address
        if old and "virtualMachine" in old["properties"]:
            new["properties"]["virtualMachine"] = old["properties"]["virtualMachine"]

    def subnet_of(self, interface: Json) -> Json:
        id = addressing(interface)["subnet"]["id"]
        network = self._store.referred_to(id.rpartition("/subnets/")[0], interface["id"])
        subnets: list[Json] = network["properties"]["subnets"]
        for subnet in subnets:
            if subnet["id"].lower() == id.lower():
                return subnet
        raise ArmError(400, "InvalidResourceReference", f"Resource {id} was not found.")

    def _holder(self, public_ip: str) -> Json | None:
        for interface in self._store.all(INTERFACE):
            if (
                addressing(interface).get("publicIPAddress", {}).get("id", "").lower()
                == public_ip.lower()
            ):
                return interface
        return None

    def delete(self, resource: Json) -> None:
        id = resource["id"]
        if state_of(resource) == "Updating":
            message = f"Another operation on resource {id} is in progress."
            raise ArmError(409, "AnotherOperationInProgress", message)
        if machine := resource["properties"].get("virtualMachine"):
            message = f"Network Interface {id} is used by existing resource {machine['id']}."
            raise ArmError(400, "NicInUse", message)
        if holder := self._holder(id):
            message = f"Public IP address {id} is still allocated to resource {holder['id']}."
            raise ArmError(400, "PublicIPAddressCannotBeDeleted", message)
        set_state(resource, "Deleting")
        self._store.later(lambda: self._store.remove(id))
