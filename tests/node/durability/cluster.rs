//! Cluster nodes and their stored keys.

use testkit::Client;

use super::await_log;
use crate::support::{ScriptedCluster, TextFile, assert_contains, start};

#[test]
fn the_script_brings_a_cluster_back_with_its_data_and_in_no_other_shape() {
    let cluster = ScriptedCluster::start();
    let on_each_node = |command: &str, reply| {
        for (port, key) in cluster.ports.iter().zip(["b", "c", "a"]) {
            Client::connect(port.number()).check(&format!("{command} {key}"), reply);
        }
    };
    on_each_node("INCR", "1");
    cluster.script(&["stop"]).unwrap();

    let second_port = cluster.ports[1].number().to_string();
    for change in [["--nodes", "2"], ["--base-port", &second_port]] {
        let printed = cluster.script(&["start", change[0], change[1]]).unwrap_err();
        assert_contains(&printed, &format!("--nodes 3 --base-port {}", cluster.base_port()));
    }
    cluster.script(&["start"]).unwrap();
    on_each_node("INCR", "2");
}

#[test]
fn a_node_names_the_keys_that_clients_cannot_reach() {
    let mut server = start(2);
    server.client().pipeline(&["MSET b 1 a 1 {a}2 1 d 1", "SELECT 3", "SET b 1"]);
    let map = TextFile::new(format!("127.0.0.1:{} 0-9999\n127.0.0.1:1 10000-16383", server.port()));
    server.restart_with(&["--cluster-enabled", "yes", "--cluster-slot-map", map.path()]);
    await_log(
        &server,
        "keys in slots that the slot map gives to other nodes: 3, the first in slot 11298",
    );
    await_log(&server, "keys in databases other than 0: 1");

    server.restart_with(&[]);
    server.client().check("DBSIZE", "4");
    assert_eq!(server.log().matches("can't reach").count(), 2);
}
