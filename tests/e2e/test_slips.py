"""Slips of the hand that must not pass in silence."""


def test_a_password_cut_at_a_comma_is_refused_and_not_repeated(coven):
    cloud = "clouds: {lab: {type: openstack, endpoint: 'http://127.0.0.1:9/v3'}}"
    coven.run("add-cloud", "lab", "--local", "-f-", stdin=cloud)

    def adding(attributes):
        entry = f"{{auth-type: userpass, username: ops, tenant-name: w, {attributes}}}"
        text = f"credentials: {{lab: {{ops: {entry}}}}}"
        return coven.attempt("add-credential", "lab", "--local", "-f-", stdin=text)

    refused = adding("password: hun,ter2")
    assert refused.returncode == 1
    assert "unknown key with no value" in refused.stderr and "ter2" not in refused.stderr
    assert adding("password: 'hun,ter2', domain-name: ").returncode == 0


def test_no_hint_turns_a_preview_into_a_removal(coven):
    assert "instance is destroyed" in coven.fails("remove-machine", 0, "--keep-instance").stderr


def test_flags_that_would_do_nothing_say_so(model, charm):
    model.run("add-machine")
    app = charm(options={"n": {"type": "int"}})
    deployed = model.run("deploy", app, "--to", 0, "--constraints", "mem=64G")

    assert "WARNING --constraints applies to new machines" in deployed.stderr
    assert "--output" in model.fails("config", "app", "n=3", "-o", "result").stderr
    assert "value" not in model.json("config", "app")["settings"]["n"]


def test_what_was_set_can_be_read_back(model, charm):
    model.run("deploy", charm())
    model.run("expose", "app", "--to-cidrs", "10.0.0.0/8")

    shown = model.status()["applications"]["app"]["exposed-endpoints"]
    assert shown == {"": {"expose-to-cidrs": ["10.0.0.0/8"]}}
    assert model.run("model-config", "uuid").stdout == f"{model.uuid}\n"
