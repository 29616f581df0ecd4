//! A write leaves each file whole, old or new, with its owner and mode.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use tenantseal_e2e::{Scenario, cli_path, eventually};

use crate::support::{HEAD, Offline, plain, without_privileges};

#[test]
fn a_write_that_stops_half_way_leaves_the_old_file() {
    let s = Scenario::new();
    let large = format!("{HEAD}stringData: {{pw: x, large: {}}}", "x".repeat(100_000));
    let before = s.seal(&large, &[]);
    s.write("plain.yaml", &large);
    let (key, newer) = (s.key(), s.new_key());
    let commands: [&[&str]; 5] = [
        &["set", "db.yaml", "pw", "--generate", "--cert", &key.cert_file],
        &["unset", "db.yaml", "pw"],
        &["seal", "-f", "plain.yaml", "-w", "db.yaml", "--cert", &key.cert_file],
        &["--merge-into", "db.yaml", "-f", "plain.yaml", "--cert", &key.cert_file],
        &["re-encrypt", "-f", "db.yaml", "--key", &key.key_file, "--cert", &newer.cert_file],
    ];
    // Past the limit on a file's size the kernel kills the writer, or fails the write if the
    // signal is ignored.
    for (trap, code) in [("", None), ("trap '' XFSZ;", Some(1))] {
        for command in commands {
            s.write("db.yaml", &before);
            let script = format!("ulimit -c 0; ulimit -f 32; {trap} exec \"$@\"");
            let output =
                s.program("sh", &["-c", &script, "sh"]).arg(cli_path()).args(command).run();
            assert_eq!(output.code, code, "{output:?}");
            assert_eq!(s.read("db.yaml"), before);
        }
    }
}

#[test]
fn a_kill_among_many_files_leaves_each_whole_and_a_second_run_finishes() {
    let s = Scenario::new();
    let newer = s.new_key();
    let before = s.seal(&plain("db"), &[]);
    for index in 0..200 {
        s.write(&format!("all/{index:03}.yaml"), &before);
    }
    let running = s.re_encrypt_all(&newer).spawn();
    eventually("the first file is replaced", || s.read("all/000.yaml") != before);
    running.kill();
    running.wait();
    let unseal =
        |keys: &[&str]| s.cli(&["unseal", "-f", "all", "--key"]).args(keys).succeeds().documents();
    assert_eq!(unseal(&[&s.key().key_file, &newer.key_file]).len(), 200);
    s.re_encrypt_all(&newer).succeeds();
    assert_eq!(unseal(&[&newer.key_file]).len(), 200);
}

#[test]
fn edits_at_the_same_time_lose_no_item_in_silence() {
    let s = Scenario::new();
    s.write("db.yaml", s.seal(&plain("db"), &[]));
    let names: Vec<_> = (0..8).map(|index| format!("item{index}")).collect();
    let runs: Vec<_> = names
        .iter()
        .map(|item| s.with_cert(&["set", "db.yaml", item, "--generate"]).spawn())
        .collect();
    let outputs: Vec<_> = runs.into_iter().map(|run| run.wait()).collect();
    for (item, output) in names.iter().zip(outputs) {
        assert_eq!(
            s.read("db.yaml").contains(&format!(" {item}:")),
            output.code == Some(0),
            "{output:?}"
        );
    }
}

#[test]
fn of_several_runs_that_create_one_file_one_succeeds() {
    let s = Scenario::new();
    for round in 0..5 {
        let file = format!("db{round}.yaml");
        let create = |item| {
            s.with_cert(&["create", "generic", "db", "-n", "a", "-w", &file, "--generate", item])
        };
        let runs = ["one", "two", "three"].map(|item| (item, create(item).spawn()));
        let mut outputs = runs.map(|(item, run)| (item, run.wait()));
        outputs.sort_by_key(|(_, output)| output.code);
        assert_eq!(outputs.each_ref().map(|(_, output)| output.code), [0, 1, 1].map(Some));
        assert!(s.read(&file).contains(&format!(" {}:", outputs[0].0)));
    }
}

#[test]
fn owner_mode_and_links_stay() {
    let s = Scenario::new();
    let (before, key, newer) = (s.seal(&plain("db"), &[]), s.key(), s.new_key());
    s.write("plain.yaml", plain("db"));
    let file = s.write("real/db.yaml", &before);
    symlink("real/db.yaml", s.path("db.yaml")).unwrap();
    let state = || fs::metadata(&file).map(|it| (it.uid(), it.gid(), it.mode() & 0o7777)).unwrap();
    // Only root can give a file away.
    let (user, group) = if state().0 == 0 { (12345, 23456) } else { (state().0, state().1) };
    let commands: [(&[&str], u32); 7] = [
        (&["set", "db.yaml", "pw", "--generate", "--cert", &key.cert_file], 0o640),
        (&["unset", "db.yaml", "pw"], 0o640),
        (&["seal", "plain.yaml", "-w", "db.yaml", "--cert", &key.cert_file], 0o640),
        (&["-f", "plain.yaml", "-w", "db.yaml", "--cert", &key.cert_file], 0o640),
        (&["--merge-into", "db.yaml", "-f", "plain.yaml", "--cert", &key.cert_file], 0o640),
        (&["re-encrypt", "db.yaml", "--key", &key.key_file, "--cert", &newer.cert_file], 0o640),
        (&["unseal", "db.yaml", "--key", &key.key_file, "-w", "db.yaml"], 0o600),
    ];
    for (command, mode) in commands {
        s.write("real/db.yaml", &before);
        chown(&file, Some(user), Some(group)).unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
        s.cli(command).succeeds();
        assert_ne!(s.read("real/db.yaml"), before, "{command:?}");
        assert_eq!(state(), (user, group, mode), "{command:?}");
    }

    symlink("real/new.yaml", s.path("new.yaml")).unwrap();
    s.seal(&plain("db"), &["-w", "new.yaml"]);
    fs::hard_link(s.path("real/new.yaml"), s.path("twin.yaml")).unwrap();
    s.with_cert(&["set", "twin.yaml", "pw", "--generate"]).succeeds().says("other hard links");
}

#[test]
fn a_folder_that_cannot_be_written_stops_re_encrypting_before_any_file_changes() {
    let s = Scenario::new();
    let (before, newer) = (s.seal(&plain("db"), &[]), s.new_key());
    let files = ["all/a.yaml", "all/locked/b.yaml", "all/z.yaml"];
    files.iter().for_each(|file| drop(s.write(file, &before)));
    let set_mode = |mode| fs::set_permissions(s.path("all/locked"), Permissions::from_mode(mode));
    set_mode(0o555).unwrap();
    let args = ["re-encrypt", "all", "--key", &s.key().key_file, "--cert", &newer.cert_file];
    let output = without_privileges(&s, &args).run();
    set_mode(0o755).unwrap();
    let output = output.says("all/locked/b.yaml: cannot write").says("no file was changed");
    assert_eq!(output.code, Some(1));
    assert!(files.iter().all(|file| s.read(file) == before));
}

#[test]
fn a_write_that_fails_among_many_files_changes_none() {
    let s = Scenario::new();
    let large = format!("{HEAD}stringData: {{large: {}}}", "x".repeat(100_000));
    s.seal(&plain("db"), &["-w", "a.yaml"]);
    s.seal(&large, &["-w", "b.yaml"]);
    let before = ["a.yaml", "b.yaml"].map(|file| s.read(file));
    let (script, newer) = ("ulimit -f 32; trap '' XFSZ; exec \"$@\"", s.new_key());
    s.program("sh", &["-c", script, "sh"])
        .arg(cli_path())
        .args(&["re-encrypt", ".", "--key", &s.key().key_file, "--cert", &newer.cert_file])
        .fails()
        .says("./b.yaml: cannot write")
        .says("no file was changed");
    assert_eq!(["a.yaml", "b.yaml"].map(|file| s.read(file)), before);
}

#[test]
fn a_redirected_descriptor_is_appended_to() {
    let s = Scenario::new();
    s.write("log", "earlier\n");
    s.program("sh", &["-c", "exec \"$@\" >> log", "sh"])
        .arg(cli_path())
        .args(&["--fetch-cert", "--cert", &s.key().cert_file, "-w", "/dev/stdout"])
        .succeeds();
    assert_eq!(s.read("log"), format!("earlier\n{}", s.key().cert_pem));
}
