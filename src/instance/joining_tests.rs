use super::*;
use crate::instance::{Flags, Settings};

fn red() -> Instance {
    let args = [
        "--controller-id=red",
        "--watch-namespaces=red-prod",
        "--keyring=red-vault/keys",
        "--join-from=red-ci",
        "--join-namespaces=red-*",
    ];
    Instance::of(&Settings::new(
        Flags::read(args, |_| None).unwrap(),
        &"red-system".parse().unwrap(),
    ))
}

fn request_with(namespace: &str, edit: impl FnOnce(&mut Value)) -> JoinRequest {
    let (red, uid) = (red(), "1".parse().unwrap());
    let mut manifest =
        JoinRequest::manifest(&red.id, &red.home, &namespace.parse().unwrap(), Some(&uid));
    manifest["metadata"]["resourceVersion"] = "7".into();
    edit(&mut manifest["metadata"]);
    JoinRequest::read(&red.id, &serde_json::from_value(manifest["metadata"].take()).unwrap())
}

fn request(namespace: &str, second: u8) -> JoinRequest {
    request_with(namespace, |it| {
        it["creationTimestamp"] = format!("2026-01-01T00:00:0{second}Z").into()
    })
}

#[test]
fn a_request_loses_its_uid_only_with_both_records_of_it() {
    type Edit = fn(&mut Value);
    let cases: [(Edit, Option<Option<&str>>); 8] = [
        (|_| {}, Some(Some("1"))),
        (|it| it["ownerReferences"] = Value::Null, Some(Some("1"))),
        (|it| it["annotations"] = Value::Null, Some(Some("1"))),
        (|it| *it = json!({"name": it["name"]}), Some(None)),
        (|it| it["ownerReferences"][0]["uid"] = "2".into(), None),
        (|it| it["ownerReferences"][0]["name"] = "red-ci".into(), None),
        (
            |it| *it = json!({"name": it["name"], "annotations": {annotation::NAMESPACE_UID: ""}}),
            None,
        ),
        (|it| it["name"] = "tenantseal-blue.join.red-pr-1".into(), None),
    ];
    for (index, (edit, expected)) in cases.into_iter().enumerate() {
        let read = request_with("red-pr-1", edit);
        let uid = read.subject.as_ref().map(|(_, uid)| uid.as_ref().map(Uid::as_str));
        assert_eq!(uid, expected, "case {index}");
    }
}

#[test]
fn who_is_let_in() {
    let cases = [
        (request("blue-pr-1", 0), Some(Answer::OutsidePatterns)),
        (request("red-system", 0), Some(Answer::Reserved)),
        (request("red-vault", 0), Some(Answer::Reserved)),
        (request("red-ci", 0), Some(Answer::Reserved)),
        (request("red-prod", 0), Some(Answer::Listed)),
        (request_with("red-pr-0", |it| it["name"] = "join".into()), Some(Answer::Malformed)),
        (request("red-pr-1", 2), Some(Answer::OverLimit)),
        (request("red-pr-2", 1), None),
        (request("red-member", 9), None),
    ];
    let members = ["red-member".parse().unwrap()].into();
    let admission = red().admit(cases.iter().map(|(request, _)| request), &members, 2);
    for (request, expected) in &cases {
        let refusal = admission.refused.iter().find(|(it, _)| *it == request).map(|(_, why)| *why);
        assert_eq!(refusal, *expected, "{}", request.name);
        assert_eq!(admission.admitted.contains(&request), expected.is_none());
    }
}

#[test]
fn an_answer_reads_back_and_holds_for_one_version_of_its_request() {
    let asked = request("red-pr-1", 0);
    let reply = |version: &str, answer| {
        Answers([("red-pr-1".into(), Reply { version: version.into(), answer })].into())
    };
    for answer in Answer::value_variants() {
        assert_eq!(Answers::read(&reply("7", Some(*answer)).to_string()).to(&asked), Some(*answer));
        assert_eq!(reply("6", Some(*answer)).to(&asked), None);
    }
    let served = reply("7", Some(Answer::Served));
    assert_eq!(reply("7", None).or_as_in(&served), served);
    assert_eq!(reply("8", None).or_as_in(&served), Answers::default());
}
