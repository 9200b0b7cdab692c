name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  REGISTRY: ghcr.io
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  names:
    runs-on: ubuntu-24.04
    outputs:
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Check the tag, and name the image
        id: names
        run: |
          version="${GITHUB_REF_NAME#v}"
          if ! grep -qxF "version = \"$version\"" Cargo.toml; then
            echo "::error::The tag is $GITHUB_REF_NAME, and Cargo.toml has another version"
            exit 1
          fi
          echo "image=$REGISTRY/${GITHUB_REPOSITORY,,}:$version" >>"$GITHUB_OUTPUT"

  test:
    needs: names
    uses: ./.github/workflows/test.yml

  binary:
    needs: names
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Build
        env:
          PARREL_IMAGE: ${{ needs.names.outputs.image }}
          PARREL_GIT: ${{ github.server_url }}/${{ github.repository }}
          ARCHITECTURE: ${{ matrix.architecture }}
        run: |
          make build
          target/release/parrel --version
          tar -czf "parrel-linux-$ARCHITECTURE.tar.gz" LICENSE -C target/release parrel
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.architecture }}
          path: parrel-linux-*.tar.gz

  publish:
    needs: [names, test, binary]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      IMG: ${{ needs.names.outputs.image }}
      PARREL: dist/amd64/parrel
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          path: dist/release
          merge-multiple: true
      - uses: azure/setup-helm@v5
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Push the image
        run: |
          for architecture in amd64 arm64; do
            mkdir "dist/$architecture"
            tar -xzf "dist/release/parrel-linux-$architecture.tar.gz" -C "dist/$architecture"
            "$PARREL" image --binary "dist/$architecture/parrel" --tag "$IMG-$architecture" --push \
              --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
              --label "org.opencontainers.image.revision=$GITHUB_SHA" \
              --label "org.opencontainers.image.version=${GITHUB_REF_NAME#v}"
          done
          docker buildx imagetools create --tag "$IMG" "$IMG-amd64" "$IMG-arm64"
      - name: Push the chart
        run: |
          make build-chart
          helm package dist/chart --destination dist/release
          helm push dist/release/*.tgz "oci://$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Push the bundle and the catalogue
        run: make bundle-build bundle-push
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          make build-installer
          cp dist/install.yaml dist/olm/subscribe.yaml dist/release
          tar -czf dist/release/olm.tar.gz -C dist olm
          (cd dist/release && sha256sum -- * >../SHA256SUMS)
          flags=(--verify-tag --generate-notes)
          [[ "$GITHUB_REF_NAME" != *-* ]] || flags+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" dist/release/* dist/SHA256SUMS

  crates:
    needs: publish
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Publish the crates, if there is a token
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
        run: |
          if [[ -z "$CARGO_REGISTRY_TOKEN" ]]; then
            echo "::notice::There is no CARGO_REGISTRY_TOKEN secret, so the crates were not published"
            exit 0
          fi
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          cargo publish --locked --workspace
