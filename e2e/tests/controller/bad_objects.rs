//! A bad object fails alone, says why, and leaves its Secret as it was.

use tenantseal_e2e::*;

use crate::support::*;

#[test]
fn a_bad_edit_names_its_cause_and_leaves_the_secret() {
    under_both_crds(|s| {
        let (red, _controller, dev) = red_in_dev(s, &[]);
        let db = Sealed::new(s, &red, &dev, "db").deploy(s);
        let before = s.secret(&db.object);
        let whole = text(&db.object["spec"]["encryptedData"]["password"]);
        let items = |items: Value| json!({"encryptedData": items});
        let pasted_in_clear = format!("{}!", s.marked("a value that was never sealed"));

        for (spec, cause) in [
            (
                items(json!({"password": pasted_in_clear})),
                "ciphertext of password is not valid base64",
            ),
            (items(json!({"password": whole[..100]})), "cut off"),
            (items(json!({"password": whole[..whole.len() - 8]})), "changed or cut off"),
            (items(json!({"password": ""})), "ciphertext of password"),
            (items(json!({"no spaces": whole})), "not a valid item name"),
            (json!({"encryptedData": {"password": whole}, "data": whole}), "cannot stand beside"),
            (
                json!({"encryptedData": {"password": whole}, "template": {"metadata": {"labels": {"a": "?"}}}}),
                "metadata.labels",
            ),
        ] {
            let mut bad = db.object.clone();
            bad["spec"] = spec;
            assert_contains(&refused(s, &bad, "InvalidSpec"), cause);
            assert!(s.secret(&db.object) == before);
        }

        Sealed::new(s, &red, &dev, "other").deploy(s);
        db.deploy(s);
    });
}

#[test]
fn under_an_old_crd_with_no_schema_an_object_of_the_wrong_shape_spoils_no_other() {
    let s = Scenario::private(Crd::Ours);
    let crd = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    let mut crd = s.admin().get(crd, "", "sealedsecrets.bitnami.com");
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    s.admin().replace(&crd);
    let (red, controller, dev) = red_in_dev(&s, &[]);
    let [mut odd, good] = ["a-odd", "b-good"].map(|name| Sealed::new(&s, &red, &dev, name));
    controller.stop();
    odd.object["spec"]["template"]["metadata"]["labels"] = json!({"replicas": 3});
    eventually("the schema to be gone", || {
        s.admin().request("POST", &Kind::SEALED_SECRET.collection(&dev), &odd.object).status == 201
    });
    s.admin().create(&good.object);

    let _controller = red.start();

    good.assert_opens(&s);
    assert_contains(&refused(&s, &odd.object, "InvalidSpec"), "wrong type");
    let cli = |args: &[&str]| s.admin().cli(args).args(&["-n", &red.home]).fails();
    cli(&["doctor"]).prints("(InvalidSpec): a-odd");
    cli(&["status"]).prints("b-good").says("not synced: 1 of 2");
    let key = red.published(&dev)["data"]["fingerprints"].clone();
    cli(&["keys", "retire", "--key-size=2048", text(&key)]).says("/a-odd is malformed");
}

#[test]
fn an_object_that_nests_deeper_than_the_parser_goes_spoils_no_other() {
    let s = Scenario::new();
    let (red, controller, dev) = red_in_dev(&s, &[]);
    let mut deep = Sealed::new(&s, &red, &dev, "deep");
    deep.object["spec"]["template"]["metadata"]["unknown"] =
        (0..130).fold(json!(1), |inner, _| json!({"a": inner}));
    let path = Kind::SEALED_SECRET.collection(&dev);
    s.admin().request("POST", &path, &deep.object).success();

    Sealed::new(&s, &red, &dev, "after-the-watch").deploy(&s);
    controller.stop();
    let _controller = red.start();
    Sealed::new(&s, &red, &dev, "after-the-list").deploy(&s);

    assert_eq!(s.value(&deep.object, "password"), deep.password);
    s.admin().cli(&["status", "-n", &dev]).succeeds().prints("deep");
    // The harness could not parse it either.
    s.admin().delete(&deep.object);
}
