//! The controller's token is replaced under it, as the kubelet does.

use tenantseal_e2e::*;

#[test]
fn a_rotated_service_account_token_is_picked_up_with_no_restart() {
    let s = Scenario::new();
    let red = s.tenant("red", &["dev"]);
    // A token ends with the object that it is bound to, as a pod's does with the pod.
    let anchor = s.admin().create(&secret(&red.home, "anchor", &[("a", "b")]));
    let bound = json!({"apiVersion": "v1", "kind": "Secret", "name": "anchor"});
    let path = format!("{}/token", Kind::SERVICE_ACCOUNT.path(&red.home, &red.name()));
    let issued = s.admin().request("POST", &path, &json!({"spec": {"boundObjectRef": bound}}));
    let old_token = text(&issued.success().json()["status"]["token"]).to_owned();
    s.mark("old token", &old_token);
    s.mark("new token", red.account.token());
    let mut config = documents(&std::fs::read_to_string(&red.account.kubeconfig).unwrap());
    config[0]["users"][0]["user"] = json!({"tokenFile": s.write("token", &old_token)});
    let kubeconfig = format!("--kubeconfig={}", s.write("config", config[0].to_string()));
    let controller = red.start_with(&[&kubeconfig]);
    let sealed = Sealed::new(&s, &red, red.ns("dev"), "db");

    s.write("token", red.account.token());
    s.admin().delete(&anchor);
    eventually("the old token to be refused", || {
        let request = s.plane().agent().get(format!("{}/api", s.plane().url()));
        request.header("authorization", format!("Bearer {old_token}")).call().unwrap().status()
            == 401
    });
    s.admin().apply(&sealed.object);

    eventually_some("the Secret", || s.find_secret(&sealed.object));
    sealed.assert_opens(&s);
    assert_eq!(controller.exit_status(), None);
}
