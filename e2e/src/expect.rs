//! Expectations that several suites share.

use crate::controller::Controller;
use crate::wait::eventually_eq;

#[track_caller]
pub fn assert_contains(text: &str, phrase: &str) {
    assert!(text.contains(phrase), "expected {phrase:?} in {text:?}");
}

#[track_caller]
pub fn wait_metric(controller: &Controller, name: &str, labels: &[(&str, &str)], value: f64) {
    eventually_eq(&format!("{name} {labels:?}"), Some(value), || controller.metric(name, labels));
}

#[track_caller]
pub fn wait_state(controller: &Controller, namespace: &str, state: &str) {
    let labels = [("namespace", namespace), ("state", state)];
    wait_metric(controller, "tenantseal_namespace_state", &labels, 1.0);
}
