# The tests with real Pods, and the programs that their node and their images are made of.

# `make test` unpacks Debian's containerd, runc, nftables, CNI plugins and busybox here. Installed ones do as well.
NODE_PACKAGES := $(CACHE)/node
test-only test-e2e: export PATH := $(PATH):$(NODE_PACKAGES)/usr/bin:$(NODE_PACKAGES)/usr/sbin
ifneq ($(wildcard $(NODE_PACKAGES)/usr/lib/cni),)
export CNI_PATH ?= $(NODE_PACKAGES)/usr/lib/cni
endif
test-only test-e2e: export PARREL_TEST_BUSYBOX ?= $(firstword $(wildcard $(NODE_PACKAGES)/bin/busybox $(NODE_PACKAGES)/usr/bin/busybox /bin/busybox))

export PARREL_TEST_REDIS ?= $(CACHE)/redis-server-7.4.7/bin/redis-server
export PARREL_TEST_MONGODB ?= $(CACHE)/mongodb-4.2.15/bin/mongod
$(PARREL_TEST_REDIS): PACKAGE := redis-server=7.4.7
$(PARREL_TEST_MONGODB): PACKAGE := mongodb=4.2.15
# Only Linux can run the node.
ifeq ($(SYSTEM),Linux)
SERVERS := $(PARREL_TEST_REDIS) $(PARREL_TEST_MONGODB)
JUDGES += $(SERVERS)
endif

REAL_PODS_SCRIPTS := $(shell find crates -path '*/real_pods/*.sh')

.PHONY: test-e2e
# Asked for by name, a test that cannot run fails as it does in CI.
ifeq ($(PARREL_TEST_KUBECONFIG),)
test-e2e: $(PARREL_TEST_COREDNS) $(SERVERS) ## Test with real Pods: on a sealed node, or with IMG on the cluster of PARREL_TEST_KUBECONFIG
	CI=1 cargo test --locked --workspace --test e2e real_pods:: -- --nocapture
else
test-e2e:
	PARREL_TEST_KUBECONFIG="$(abspath $(PARREL_TEST_KUBECONFIG))" IMG="$(IMG)" \
	  cargo test --locked --workspace --test e2e real_pods::the_operator -- --nocapture
endif
