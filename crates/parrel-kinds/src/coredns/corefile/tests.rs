use super::*;

const PROBES: [Probe; 2] = [
    Probe { name: "liveness", path: "/health", port: 8080 },
    Probe { name: "readiness", path: "/ready", port: 8181 },
];
const OLD: Release = Release(1, 3, 1);
const NEW: Release = Release(1, 14, 7);

#[test]
fn a_migration_keeps_comments_stub_zones_and_unknown_plugins() {
    let old = r#"# ours
.:53 {
    health # probed
    kubernetes cluster.local in-addr.arpa {
       upstream # since 2018
       resyncperiod 5m
       endpoint http://a http://b
       transfer to 10.0.0.1
       transfer to 10.0.0.2
    }
    hosts {
       10.0.0.3 upstream proxy
       fallthrough
    }
    home_made "a # b { \" c" {
       upstream
    }
    proxy corp.example 10.0.0.4 {
        protocol dns force_tcp
        spray
    }
    proxy . /etc/resolv.conf
}
lab.example:53, test.example {
    proxy . 10.0.0.5 { max_fails 2 }
}
"#;
    let new = r#"# ours
.:53 {
    health {
        lameduck 5s
    } # probed
    ready
    kubernetes cluster.local in-addr.arpa {
       # since 2018
       endpoint http://a
    }
    transfer cluster.local {
        to 10.0.0.1 10.0.0.2
    }
    hosts {
       10.0.0.3 upstream proxy
       fallthrough
    }
    home_made "a # b { \" c" {
       upstream
    }
    forward . /etc/resolv.conf {
        max_concurrent 1000
    }
}
lab.example:53, test.example {
    forward . 10.0.0.5 { 
        max_concurrent 1000
    }
}

corp.example {
    forward . 10.0.0.4 {
        force_tcp
        max_concurrent 1000
    }
    loop
    errors
    cache 30
}
"#;
    assert_eq!(migrate(old, OLD, NEW).unwrap(), new);
    assert_eq!((check(new, Some(NEW), &PROBES), migrate(new, OLD, NEW).unwrap().as_str()), (Ok(None), new));

    let releases = [OLD, Release(1, 4, 0), Release(1, 6, 7), Release(1, 7, 1), NEW];
    let by_steps =
        releases.windows(2).fold(old.to_owned(), |text, step| migrate(&text, step[0], step[1]).unwrap());
    assert_eq!((by_steps.as_str(), migrate(old, NEW, OLD).unwrap().as_str()), (new, old));
}

#[test]
fn whatever_one_release_takes_is_migrated_to_what_any_later_one_takes() {
    let releases = [(3, 1), (4, 0), (5, 0), (5, 2), (6, 0), (6, 2), (6, 9), (7, 0), (7, 1), (8, 0), (14, 7)];
    let releases = releases.map(|(minor, patch)| Release(1, minor, patch));
    for option in ["upstream", "upstream 10.0.0.1", "resyncperiod 5m", "transfer to *"] {
        let text = format!(". {{\n    kubernetes cluster.local {{\n        {option}\n    }}\n}}\n");
        for from in releases.into_iter().filter(|from| check(&text, Some(*from), &[]).is_ok()) {
            assert_eq!(migrate(&text, from, from).unwrap(), text);
            for to in releases.into_iter().filter(|to| *to > from) {
                assert_eq!(
                    check(&migrate(&text, from, to).unwrap(), Some(to), &[]),
                    Ok(None),
                    "{from} to {to}"
                );
            }
        }
    }
}

#[test]
fn what_cannot_be_migrated_is_refused() {
    for (text, cause) in [
        (
            "a.example {\n proxy b.a.example 10.0.0.1\n proxy . 10.0.0.2\n}",
            "line 2: a block can forward only once",
        ),
        (". {\n proxy . 10.0.0.1 {\n  protocol grpc\n }\n}", "line 3: forward cannot speak"),
    ] {
        assert!(migrate(text, OLD, NEW).unwrap_err().starts_with(cause), "{text}");
    }
}

#[test]
fn what_would_not_start_or_become_ready_is_refused_by_its_line() {
    for (text, cause) in [
        ("# nothing", "it has no server block"),
        (". {\n health\n ready", "line 1: this { is never closed"),
        (". {\n health\n ready\n}\n}", "line 5: this } closes nothing"),
        (". {\n health\n {\n }\n}", "line 3: this { follows no name on its line"),
        (".:53{\n health\n}", "line 1: a { needs a space before it"),
        (". {\n etcd \"hunter2\n}", "line 2: a quote is never closed"),
        (".:dns {\n}", "line 1: the zone's port is not a number up to 65535"),
        (". {\n}\ndns://.:53 {\n}", "line 3: an earlier block has the same zone and port"),
        (". {\n proxy . hunter2\n}", "line 2: proxy was removed in CoreDNS 1.5.0, and this is 1.14.7"),
        (
            ". {\n kubernetes {\n upstream\n }\n}",
            "line 3: upstream was removed in CoreDNS 1.7.0, and this is 1.14.7",
        ),
        (". {\n ready\n}", "it lacks the health plugin, which the liveness probe needs"),
        (
            ". {\n health # ready\n}\n(unused) {\n ready\n}",
            "it lacks the ready plugin, which the readiness probe needs",
        ),
        (". {\n health :8081\n}", "line 2: health must listen on :8080, where the liveness probe asks"),
        (
            ". {\n health localhost:8080\n}",
            "line 2: health must listen on :8080, where the liveness probe asks",
        ),
    ] {
        assert_eq!(check(text, Some(NEW), &PROBES).unwrap_err(), cause);
    }
    assert!(check(". {\n ready\n}", Some(OLD), &[]).unwrap_err().contains("ready came in CoreDNS 1.5.0"));
    assert!(parse(&". {\n".repeat(100_000)).unwrap_err().contains("nest more than"));
    assert_eq!(tidy("\n. {\u{2028}}").unwrap_err(), "line 2: it has a control character");
}

#[test]
fn other_ways_to_write_it_are_taken() {
    for text in [
        ".\nhealth\nready\nkubernetes",
        "(common) {\n health\n import more\n}\n(more) {\n ready\n import common\n}\n.\n{\n import common\n}\nimport x/*",
        "a.example,\nb.example:{$PORT} 10.0.0.0/24 fd00::/64 tls://.:853 {\n health {$IP}:8080 { lameduck 1s }\n ready 0.0.0.0:8181\n kubernetes }",
        ". {\n health\n ready\n kubernetes\n bind 10.0.0.1\n}\n. {\n bind 10.0.0.2\n}",
    ] {
        assert_eq!(check(text, Some(NEW), &PROBES), Ok(None), "{text}");
    }
    assert!(
        check(". {\n health\n ready\n}", None, &PROBES).unwrap().unwrap().contains("no kubernetes plugin")
    );
    assert_eq!(tidy("\u{FEFF}\r\n. {\r\n\thealth\r\n}  ").unwrap(), ". {\n   health\n}\n");
}

#[test]
fn the_domain_is_changed_only_where_it_is_a_zone() {
    let text = "old.test.:53 . { # old.test\n kubernetes in-addr.arpa old.test\n cache { disable denial old.test }\n log old.test.com\n}";
    assert_eq!(cluster_domain(text).as_deref(), Some("old.test"));
    assert_eq!(
        with_cluster_domain(text, "new").unwrap(),
        "new.:53 . { # old.test\n kubernetes in-addr.arpa new\n cache { disable denial new }\n log old.test.com\n}"
    );
}

#[test]
fn a_new_domain_leaves_plugin_names_quotes_and_the_root_zone() {
    let moved = |text| with_cluster_domain(text, "new").unwrap();
    assert_eq!(moved(". {\n local\n kubernetes \"local\"\n}"), ". {\n local\n kubernetes \"new\"\n}");
    let root = ". {\n kubernetes .\n forward . 192.0.2.1\n}";
    assert_eq!((moved(root).as_str(), cluster_domain(root)), (root, None));
}

#[test]
fn a_new_domain_leaves_the_names_of_snippets_and_files() {
    let text = |zone| {
        format!(
            "import old\n(old) {{\n kubernetes {zone}\n}}\n. {{\n import old\n root old\n file old {zone}\n hosts old {zone}\n hosts\n}}"
        )
    };
    assert_eq!(with_cluster_domain(&text("old"), "new").unwrap(), text("new"));
}

#[test]
fn whatever_parses_still_does_after_a_migration() {
    let words = "{ } { } \n \n \n \n . a.b \"q\n\" #é proxy forward health kubernetes upstream transfer to endpoint spray ready";
    let (words, mut random, mut migrated) =
        (words.split(' ').collect::<Vec<_>>(), fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let body: Vec<_> = (0..random.usize(..14)).map(|_| words[random.usize(..words.len())]).collect();
        let text = format!(". {{ {} }}\n", body.join(" "));
        if parse(&text).is_ok()
            && let Ok(new) = migrate(&text, OLD, NEW)
        {
            assert!(
                parse(&new).is_ok() && new.matches('é').count() >= usize::from(text.contains('é')),
                "{text:?}: {new:?}"
            );
            migrated += usize::from(new != text);
        }
    }
    assert!(migrated > 500);
}
