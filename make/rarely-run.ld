/* Linux maps a program's pages 64 KiB or more at a time, so code that an idle operator never runs costs memory wherever it
   lies between code that it does run. This moves it aside, which saves 1.5 MiB. A name that matches nothing does no harm. */
SECTIONS {
  .text.rarely : {
    *(.text.*parrel_helm* .text.*parrel_template* .text.*parrel_kustomize* .text.*serde_path_to_error*
      .text.*jsonschema* .text.*referencing* .text.*3cel* .text.*cel..* .text.*antlr4rust* .text.*jsonpath_rust*
      .text.*fancy_regex* .text.*regex_automata* .text.*regex_syntax* .text.*aho_corasick*
      .text.*crypto_bigint* .text.*num_bigint* .text.*x509_parser* .text.*rcgen*
      .text.*parrel_image* .text.*parrel_ship* .text.*parrel_sandbox* .text.*kube_runtime* .text.*k8s_openapi* .text.*similar*)
  }
}
INSERT AFTER .text;
