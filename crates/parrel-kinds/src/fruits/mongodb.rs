//! The database: its Secret, claim, Deployment and Service.

use parrel_sdk::{
    Context, Plan, Problem,
    manifest::{Object, items, quantity},
    names,
};
use serde_json::{Value, json};

use super::{App, credentials::Login, secret_variable, spec::or};

pub const PORT: u16 = 27017;
const OFFICIAL_IMAGE: &str = "docker.io/library/mongo:7.0";
const CENTOS_IMAGE: &str = "centos/mongodb-34-centos7:latest";
/// On the claim: the image that its data is for.
const SIZE_FIELD: &str = "spec.mongodb.volumeSize";
const IMAGE_ANNOTATION: &str = "parrel.dev/mongodb-image";

/// The official image makes only a root user, and only on an empty volume. This makes the application's, or sets its
/// password, at each start, and drops any that it made before.
/// It runs in `mongosh` and in the `mongo` shell of releases before 6. That shell cannot read its environment in
/// 4.2 and earlier, so it gets it on standard input, which unlike an argument no other process can see.
const ENSURE_USER: &str = "\
var env = typeof process !== 'undefined' ? function (name) { return process.env[name]; } : typeof _getEnv !== 'undefined' && _getEnv;
if (!env) {
  var piped = '\\x01' + cat('/dev/stdin');
  env = function (name) { return piped.split('\\x01' + name + '=')[1].split('\\x01')[0]; };
}
db.getSiblingDB('admin').auth('admin', env('MONGODB_ADMIN_PASSWORD'));
var app = db.getSiblingDB(env('MONGODB_DATABASE')), user = env('MONGODB_USER'), password = env('MONGODB_PASSWORD');
if (app.getUser(user)) app.changeUserPassword(user, password);
else app.createUser({user: user, pwd: password, roles: ['readWrite'], customData: {parrel: true}});
app.runCommand({usersInfo: 1}).users.forEach(function (other) {
  if (other.user !== user && other.customData && other.customData.parrel) app.dropUser(other.user);
});";
const RUN_SCRIPT: &str = r#"if command -v mongosh >/dev/null; then exec mongosh --quiet --eval "$0"; fi
cat /proc/self/environ | tr '\000' '\001' | mongo --quiet --eval "$0""#;
/// The CentOS image has its client on the path only in an interactive shell.
const LOG_IN: &str =
    r#"mongo "127.0.0.1:27017/$MONGODB_DATABASE" -u "$MONGODB_USER" -p "$MONGODB_PASSWORD" --eval 'quit()'"#;

pub fn add(plan: &mut Plan, app: &App, login: &Login, context: &mut Context) -> Result<(), Problem> {
    let (spec, name) = (&app.spec.mongodb, app.named("mongodb"));
    if !spec.uri.is_empty() {
        plan.warn("spec.mongodb.uri has no effect unless spec.mongodb.install is false");
    }
    let is_persistent = spec.persistent.unwrap_or(true);
    let existing = app.live(context, "v1", "PersistentVolumeClaim", &name)?;
    let image = match spec.image.as_str() {
        "" => default_image(app, existing.as_ref(), context)?,
        given => given.to_owned(),
    };
    if !is_official(&image) {
        check_for_centos(app, login, existing.is_some(), context)?;
    }

    let secret_name = app.named("mongodb-connection");
    if existing.is_some() && is_official(&image) && login.is_new {
        let cause = format!(
            "the claim {name} may hold a database, and only the adminPassword in its Secret opens that; restore the Secret {secret_name}, or delete the claim"
        );
        return Err(Problem::new("SecretMissing", cause));
    }

    let mut secret = Object::new(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": app.metadata(&secret_name, "mongodb"),
        "stringData": {"username": login.username, "password": login.password, "adminPassword": login.admin_password},
    }))?;
    if is_persistent {
        secret.set_annotation(names::KEEP, "true");
        let claim = claim(app, existing.as_ref(), &image)?;
        // What an earlier resource with this `appName` kept is this one's, whatever that was called.
        plan.adopt_if_annotated(&claim, names::OWNER);
        plan.adopt_if_annotated(&secret, names::OWNER);
        plan.add(claim);
    } else if existing.is_some() {
        let cause = format!(
            "the data is on the claim {name}; to give it up, delete this resource and then the claim"
        );
        return Err(Problem::invalid("spec.mongodb.persistent", cause));
    }
    plan.add(secret);
    plan.add_json(deployment(app, &image, is_persistent, login))?;
    plan.add_json(json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": app.metadata(&name, "mongodb"),
        "spec": {
            "selector": {"app": app.name, "container": "mongodb"},
            "ports": [{"name": "mongodb", "port": PORT, "targetPort": PORT}],
        },
    }))
}

/// A database cannot skip versions, so a claim keeps the image that it was last used with. The original operator's
/// claims do not say, but its Deployment may.
fn default_image(app: &App, claim: Option<&Object>, context: &Context) -> Result<String, Problem> {
    let Some(claim) = claim else { return Ok(OFFICIAL_IMAGE.into()) };
    if let Some(image) = claim.annotation(IMAGE_ANNOTATION) {
        return Ok(image.into());
    }
    Ok(running(app, context)?
        .as_ref()
        .and_then(|container| container["image"].as_str())
        .unwrap_or(CENTOS_IMAGE)
        .into())
}

/// The container of the live Deployment.
fn running(app: &App, context: &Context) -> Result<Option<Value>, Problem> {
    let deployment = app.live(context, "apps/v1", "Deployment", &app.named("mongodb"))?;
    Ok(deployment.map(|it| it.body()["spec"]["template"]["spec"]["containers"][0].clone()))
}

fn is_official(image: &str) -> bool {
    let name = image.rsplit('/').next().and_then(|last| last.split([':', '@']).next());
    matches!(name, Some("mongo" | "mongodb-community-server"))
}

/// That image puts credentials into JavaScript unescaped, and at later starts can only change its one user's password.
fn check_for_centos(app: &App, login: &Login, has_claim: bool, context: &mut Context) -> Result<(), Problem> {
    if [&login.username, &login.password].iter().any(|text| text.contains(['\'', '\\', '\n'])) {
        return Err(Problem::invalid(
            "spec.mongodb",
            "this image takes no ', \\ or line break in credentials; the official mongo image does",
        ));
    }
    let (key, user) = (app.named("first-user"), json!([login.username, app.database]).to_string());
    let first = match context.recall(&key) {
        _ if !has_claim => None,
        Some(first) => Some(first.to_owned()),
        // The original operator ignored `database`, so only its Deployment tells which one there is.
        None => running(app, context)?.and_then(|container| {
            let database =
                items(&container["env"]).iter().find(|variable| variable["name"] == "MONGODB_DATABASE")?;
            Some(json!([login.username, database["value"]]).to_string())
        }),
    };
    if first.is_some_and(|first| first != user) {
        return Err(Problem::invalid(
            "spec.mongodb",
            "with this image, the user and the database on an existing volume cannot change",
        ));
    }
    context.remember(&key, &user);
    Ok(())
}

pub fn check(app: &App) -> Result<(), Problem> {
    let size = &app.spec.mongodb.volume_size;
    let is_used = app.installs_mongodb() && app.spec.mongodb.persistent != Some(false) && !size.is_empty();
    if is_used { amount(&size.as_str().into()).map(drop) } else { Ok(()) }
}

fn amount(size: &Value) -> Result<f64, Problem> {
    let amount = quantity(size).filter(|amount| *amount > 0.0);
    amount.ok_or_else(|| Problem::invalid(SIZE_FIELD, format!("{size} is not a size such as 2Gi")))
}

fn claim(app: &App, existing: Option<&Object>, image: &str) -> Result<Object, Problem> {
    let has = existing.map(|claim| &claim.body()["spec"]["resources"]["requests"]["storage"]);
    let size = Value::from(or(&app.spec.mongodb.volume_size, has.and_then(Value::as_str).unwrap_or("2Gi")));
    let amount = amount(&size)?;
    if let Some(has) = has.filter(|has| quantity(has).is_some_and(|has| has > amount)) {
        return Err(Problem::invalid(
            SIZE_FIELD,
            format!("the claim has {}, and a volume cannot shrink", has.as_str().unwrap_or_default()),
        ));
    }
    let mut claim = Object::new(json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": app.metadata(&app.named("mongodb"), "mongodb"),
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}},
    }))?;
    claim.set_annotation(IMAGE_ANNOTATION, image);
    Ok(claim)
}

fn deployment(app: &App, image: &str, is_persistent: bool, login: &Login) -> Value {
    let (name, secret, volume_name) =
        (app.named("mongodb"), app.named("mongodb-connection"), app.named("mongodb-data"));
    let mut variables = vec![
        secret_variable("MONGODB_USER", &secret, "username"),
        secret_variable("MONGODB_PASSWORD", &secret, "password"),
        secret_variable("MONGODB_ADMIN_PASSWORD", &secret, "adminPassword"),
        json!({"name": "MONGODB_DATABASE", "value": app.database}),
    ];
    let (data, startup, readiness) = if is_official(image) {
        variables.push(json!({"name": "MONGO_INITDB_ROOT_USERNAME", "value": "admin"}));
        variables.push(secret_variable("MONGO_INITDB_ROOT_PASSWORD", &secret, "adminPassword"));
        let script = json!({"command": ["/bin/sh", "-c", RUN_SCRIPT, ENSURE_USER]});
        let startup =
            json!({"exec": script, "periodSeconds": 5, "timeoutSeconds": 20, "failureThreshold": 60});
        ("/data/db", Some(startup), json!({"tcpSocket": {"port": PORT}, "periodSeconds": 5}))
    } else {
        let script = json!({"command": ["/bin/sh", "-i", "-c", LOG_IN]});
        (
            "/var/lib/mongodb/data",
            None,
            json!({"exec": script, "initialDelaySeconds": 3, "timeoutSeconds": 1, "failureThreshold": 10}),
        )
    };
    let labels = json!({"app": app.name, "deploymentconfig": "mongodb", "container": "mongodb"});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": {"app": app.name, "deploymentconfig": "mongodb"}},
        "spec": {
            // Two servers on one volume would ruin it.
            "replicas": 1,
            "strategy": {"type": "Recreate"},
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels, "annotations": login.pod_annotations()},
                "spec": {
                    "containers": [{
                        "name": "mongodb",
                        "image": image,
                        "imagePullPolicy": "IfNotPresent",
                        "ports": [{"name": "mongodb", "containerPort": PORT}],
                        "env": variables,
                        "startupProbe": startup,
                        "readinessProbe": readiness,
                        "livenessProbe": {"tcpSocket": {"port": PORT}, "initialDelaySeconds": 30, "timeoutSeconds": 1},
                        "volumeMounts": [{"name": volume_name, "mountPath": data}],
                    }],
                    "volumes": [{
                        "name": volume_name,
                        "persistentVolumeClaim": is_persistent.then(|| json!({"claimName": name})),
                        "emptyDir": (!is_persistent).then(|| json!({})),
                    }],
                },
            },
        },
    })
}
