//! Images made from packaged programs, under the names of the public ones, which a sealed node cannot pull.
//!
//! The servers are the real ones. The entry points are not: each function says what stands in for what.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use parrel_image::{Builder, Error};

use crate::harness::{self, needed, parrel, run};

pub const OPERATOR: &str = "example.com/parrel:first";
pub const NEXT_OPERATOR: &str = "example.com/parrel:next";
pub const BUSYBOX: &str = "docker.io/library/busybox:1.35";
/// conda-forge has no later one.
pub const COREDNS_VERSION: &str = "1.8.4";
/// conda-forge has no `mongosh`, and this one runs on processors without AVX.
pub const MONGODB: &str = "docker.io/library/mongo:4.2";

pub struct Programs {
    busybox: PathBuf,
    coredns: PathBuf,
    redis: PathBuf,
    mongod: PathBuf,
}

impl Programs {
    /// Without any of them the test is skipped.
    pub fn find() -> Option<Self> {
        let named = |variable: &str, program: &str| {
            needed(env::var_os(variable).map(PathBuf::from), &format!("{variable} does not name {program}"))
        };
        Some(Self {
            busybox: named("PARREL_TEST_BUSYBOX", "busybox")?,
            coredns: harness::coredns()?,
            redis: named("PARREL_TEST_REDIS", "redis-server")?,
            mongod: named("PARREL_TEST_MONGODB", "mongod")?,
        })
    }

    /// Returns the archives.
    pub fn write_images(&self, dir: &Path) -> Vec<PathBuf> {
        let coredns = format!("registry.k8s.io/coredns/coredns:v{COREDNS_VERSION}");
        let images = [
            (BUSYBOX, self.shell()),
            (coredns.as_str(), self.coredns()),
            ("docker.io/library/redis:7.4.12-alpine", self.redis()),
            ("ghcr.io/stefanprodan/podinfo:6.14.1", self.podinfo()),
            (MONGODB, self.mongodb()),
            ("quay.io/lbroudoux/fruits-catalog:latest", self.fruits()),
        ];
        let mut archives = vec![dir.join("parrel.tar")];
        let arguments = ["image", "--tag", OPERATOR, "--output"];
        run(parrel().args(arguments).arg(&archives[0]), "").unwrap();
        for (name, builder) in images {
            let archive = dir.join(format!("{}.tar", archives.len()));
            builder.unwrap().build().unwrap().save(&[name.parse().unwrap()], &archive).unwrap();
            archives.push(archive);
        }
        archives
    }

    fn shell(&self) -> Result<Builder, Error> {
        let applets = run(Command::new(&self.busybox).arg("--list"), "").unwrap();
        let mut image = Builder::scratch().program("/bin/busybox", &self.busybox)?;
        for applet in applets.lines().filter(|applet| *applet != "busybox") {
            image = image.link(format!("/bin/{applet}"), "busybox")?;
        }
        image.writable_directory("/tmp")
    }

    /// As the public image of this release has it.
    fn coredns(&self) -> Result<Builder, Error> {
        Ok(Builder::scratch().program("/coredns", &self.coredns)?.entry_point(["/coredns"]))
    }

    fn with_redis_client(&self) -> Result<Builder, Error> {
        self.shell()?.program("/usr/local/bin/redis-cli", self.redis.with_file_name("redis-cli"))
    }

    /// The entry point stands in for the public image's script, and the flag for its patched default.
    fn redis(&self) -> Result<Builder, Error> {
        let image = self.with_redis_client()?.program("/usr/local/bin/redis-server", &self.redis)?;
        Ok(image.entry_point(["redis-server", "--protected-mode", "no"]).working_directory("/data"))
    }

    /// A script stands in for the whole program.
    fn podinfo(&self) -> Result<Builder, Error> {
        let image =
            self.with_redis_client()?.script("/home/app/podinfo", include_str!("stand_ins/podinfo.sh"))?;
        Ok(image.working_directory("/home/app"))
    }

    /// A script stands in for the public image's.
    fn mongodb(&self) -> Result<Builder, Error> {
        let image = self
            .shell()?
            .program("/usr/bin/mongod", &self.mongod)?
            .program("/usr/bin/mongo", self.mongod.with_file_name("mongo"))?
            .script("/entry-point", include_str!("stand_ins/mongo.sh"))?;
        Ok(image.entry_point(["/entry-point"]))
    }

    /// A script stands in for the whole program.
    fn fruits(&self) -> Result<Builder, Error> {
        self.shell()?
            .script("/work/application", include_str!("stand_ins/fruits.sh"))?
            .file("/srv/health/ready", "")?
            .file("/srv/health/live", "")
    }
}
