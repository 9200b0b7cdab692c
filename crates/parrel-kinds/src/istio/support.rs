//! Which releases of Kubernetes each release of Istio supports.

use crate::versions::Minor;

/// A minor of Istio 1, with the oldest and the newest minor of Kubernetes 1 in Istio's support table.
const SUPPORTED: [(u32, u32, u32); 9] = [
    (24, 28, 31),
    (25, 29, 32),
    (26, 29, 33),
    (27, 29, 33),
    (28, 30, 34),
    (29, 31, 35),
    (30, 32, 36),
    (31, 32, 37),
    (32, 33, 37),
];
/// The first to do without the beta APIs for CRDs, webhooks and Ingresses, which Kubernetes 1.22 removed.
const FIRST_THAT_RUNS: Minor = Minor(1, 10);

/// It is only a warning, since Istio mostly works a little outside its table.
pub fn warning(istio: Minor, kubernetes: Option<Minor>) -> Option<String> {
    if istio < FIRST_THAT_RUNS {
        return Some(format!(
            "the programs of Istio {istio} call APIs that Kubernetes 1.22 removed, so its objects install but the mesh \
             cannot work; use spec.version for a release of today"
        ));
    }
    let (kubernetes, [first, .., last]) = (kubernetes?, SUPPORTED);
    let supported = match SUPPORTED.iter().find(|(minor, ..)| Minor(1, *minor) == istio) {
        Some(&(_, oldest, newest)) if !(Minor(1, oldest)..=Minor(1, newest)).contains(&kubernetes) => {
            format!("Kubernetes 1.{oldest} to 1.{newest}")
        }
        None if istio > Minor(1, last.0) && kubernetes < Minor(1, last.1) => {
            format!("no Kubernetes before 1.{}", last.1)
        }
        None if istio < Minor(1, first.0) && kubernetes > Minor(1, first.2) => {
            format!("no Kubernetes after 1.{}", first.2)
        }
        _ => return None,
    };
    Some(format!("Istio {istio} supports {supported}, and this cluster has {kubernetes}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_outside_the_table_is_named() {
        for (istio, kubernetes, words) in [
            (30, Some(34), ""),
            (30, None, ""),
            (30, Some(31), "Istio 1.30 supports Kubernetes 1.32 to 1.36, and this cluster has 1.31"),
            (28, Some(35), "1.30 to 1.34"),
            (40, Some(40), ""),
            (40, Some(30), "no Kubernetes before 1.33"),
            (20, Some(34), "no Kubernetes after 1.31"),
            (1, None, "the programs of Istio 1.1 call APIs"),
        ] {
            let warning =
                warning(Minor(1, istio), kubernetes.map(|minor| Minor(1, minor))).unwrap_or_default();
            assert!(warning.contains(words) && warning.is_empty() == words.is_empty(), "{istio}: {warning}");
        }
    }
}
