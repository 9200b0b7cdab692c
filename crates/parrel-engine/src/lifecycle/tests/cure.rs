use super::*;
use crate::{api::ApiError, lifecycle::cure::Forerunners};

/// Each line: the refused kind | the server's answer | what the revision does first | the cure.
const CASES: &str = r#"
Service | 403 exceeded quota: q | ConfigMap | None
Service | 403 exceeded quota: q | ResourceQuota | Possible
Service | 403 exceeded quota: q | Job | Possible
Pod | 403 violates PodSecurity | Namespace | Possible
Service | 403 User "a" cannot patch resource | Job | None
Service | 400 admission webhook "w" denied the request | nothing | None
Service | 400 admission webhook "w" denied the request | Secret | Possible
Service | 500 failed calling webhook "w" | Secret | None
Service | 500 failed calling webhook "w" | Job | Possible
Service | 422 is invalid | ConfigMap | None
Service | 422 is invalid | Job | ByDeletion
Pod | 422 is invalid | LimitRange | Possible
Widget | 422 is invalid | Job | Possible
Widget | 422 is invalid | CustomResourceDefinition | Possible
Widget | 429 too many requests | CustomResourceDefinition | None
"#;

#[test]
fn a_refusal_is_final_unless_something_earlier_could_cure_it() {
    for row in CASES.trim().lines() {
        let [kind, answer, first, expected] = row.split(" | ").collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let (code, message) = answer.split_once(' ').unwrap();
        let error = ApiError::from_response(
            code.parse().unwrap(),
            json!({"message": message}).to_string().as_bytes(),
        );
        let group = if kind == "Widget" { "example.com" } else { "" };
        let mut case = Case::new(|_| {});
        let target = &case.object(ObjectId::new(group, kind, Some("ns"), "a"), Role::Wanted).target;
        let name = if first == "Namespace" { "ns" } else { "widgets.example.com" };
        let id = ObjectId::new("", first, Some("ns"), name);
        let written = Vec::from_iter((first != "nothing").then_some(&id));
        let forerunners = Forerunners { written, has_job: first == "Job", dropped: Vec::new() };
        let cure = forerunners.cure_of_error(&error, target, &Value::Null, true);
        assert_eq!(format!("{cure:?}"), expected, "{row}");
    }
}
