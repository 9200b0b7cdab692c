# The targets that operator projects have in common. docs/internals/releasing.md describes them.

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
IMG ?= parrel:$(VERSION)
# IMG with a suffix to its repository. A digest is of one image, so it is dropped.
beside_image = $(shell echo '$(IMG)' | sed -E 's/@.*//; s/(:[^:/]*)?$$/-$(1)\1/')
BUNDLE_IMG ?= $(call beside_image,bundle)
CATALOG_IMG ?= $(call beside_image,catalog)
CONTAINER_TOOL ?= docker
DIST ?= dist
PARREL ?= cargo run --locked --
# What goes into the image. Only Linux builds one for Linux; elsewhere the Dockerfile does.
ifeq ($(SYSTEM)$(BINARY),Linux)
BINARY := $(TARGET)/release/parrel
IMAGE := "$(BINARY)" image
docker-build docker-push: build
else
IMAGE := $(PARREL) image --binary "$(BINARY)"
endif

# `make docker-build docker-push deploy` names steps, in order.
.NOTPARALLEL:
.PHONY: install uninstall deploy undeploy docker-build docker-push build-installer build-chart bundle bundle-build bundle-push

install: ## Install the CRDs on the current cluster
	$(PARREL) install --crds-only $(ARGS)

uninstall: ## Remove the CRDs and the operator; the software that it installed stays
	$(PARREL) uninstall --crds $(ARGS)

deploy: ## Run the operator on the current cluster, from IMG
	$(PARREL) install --image "$(IMG)" $(ARGS)

undeploy: ## Remove the operator; resources, CRDs and the software that it installed stay
	$(PARREL) uninstall $(ARGS)

docker-build: ## Build IMG as dist/image.tar, and load it into Docker if that runs
ifeq ($(BINARY),)
	$(CONTAINER_TOOL) build --tag "$(IMG)" .
else
	@mkdir -p "$(DIST)"
	$(IMAGE) --tag "$(IMG)" --output "$(DIST)/image.tar"
	@if $(CONTAINER_TOOL) info >/dev/null 2>&1; then $(CONTAINER_TOOL) load --input "$(DIST)/image.tar"; fi
endif

docker-push: ## Push IMG; PUSH_ARGS adds flags
ifeq ($(BINARY),)
	$(CONTAINER_TOOL) push $(PUSH_ARGS) "$(IMG)"
else
	$(IMAGE) --tag "$(IMG)" --push $(PUSH_ARGS)
endif

build-installer: ## Write dist/install.yaml for IMG
	@mkdir -p "$(DIST)"
	$(PARREL) manifests --image "$(IMG)" $(ARGS) >"$(DIST)/install.yaml" || { rm "$(DIST)/install.yaml"; exit 1; }

build-chart: ## Write the Helm chart for IMG to dist/chart
	rm -rf "$(DIST)/chart"
	$(PARREL) manifests --chart "$(DIST)/chart" --image "$(IMG)" $(ARGS)

bundle: ## Write the OLM bundle and catalogue for IMG to dist/olm
	rm -rf "$(DIST)/olm"
	$(PARREL) bundle "$(DIST)/olm" --image "$(IMG)" --bundle-image "$(BUNDLE_IMG)" --catalog-image "$(CATALOG_IMG)" --samples config/samples $(ARGS)

bundle-build: bundle ## Build BUNDLE_IMG and CATALOG_IMG, with Docker
	$(CONTAINER_TOOL) build --file "$(DIST)/olm/bundle.Dockerfile" --tag "$(BUNDLE_IMG)" "$(DIST)/olm"
	$(CONTAINER_TOOL) build --file "$(DIST)/olm/catalog.Dockerfile" --tag "$(CATALOG_IMG)" "$(DIST)/olm"

bundle-push: ## Push BUNDLE_IMG and CATALOG_IMG, with Docker
	$(CONTAINER_TOOL) push "$(BUNDLE_IMG)"
	$(CONTAINER_TOOL) push "$(CATALOG_IMG)"
