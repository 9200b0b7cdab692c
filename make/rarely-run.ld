/* Linux maps a program's pages 64 KiB or more at a time, so code that an idle operator never runs costs memory wherever it
   lies between code that it does run. This moves it aside, which saves 3 MiB. A name that matches nothing does no harm. */
SECTIONS {
  .text.rarely : {
    *(.text.*parrel_helm* .text.*parrel_template* .text.*parrel_kustomize* .text.*serde_path_to_error*
      .text.*jsonschema* .text.*referencing* .text.*3cel* .text.*cel..* .text.*antlr4rust* .text.*jsonpath_rust*
      .text.*fancy_regex* .text.*regex_automata* .text.*regex_syntax* .text.*aho_corasick*
      .text.*crypto_bigint* .text.*num_bigint* .text.*x509_parser* .text.*rcgen*
      .text.*parrel_image* .text.*parrel_ship* .text.*parrel_sandbox* .text.*kube_runtime* .text.*k8s_openapi* .text.*similar*)
    /* Modules, by their mangled paths. Small functions of their types do run. */
    *(.text.*13parrel_engine9reconcile* .text.*13parrel_engine4plan* .text.*13parrel_engine6fields* .text.*13parrel_engine6record*
      .text.*15parrel_manifest4yaml* .text.*15parrel_manifest7removed* .text.*15parrel_manifest4read*
      .text.*13parrel_source3oci* .text.*13parrel_source3git* .text.*13parrel_source4http* .text.*13parrel_source4helm*
      .text.*10parrel_sdk6charts* .text.*6parrel7testing* .text.*14parrel_project8scaffold* .text.*4core5slice4sort*
      .text.*ZN7reqwest* .text.*ZN3url* .text.*ZN3tar* .text.*ZN3rsa* .text.*ZN4pest* .text.*ZN17annotate_snippets*
      .text.*clap_complete* .text.*indicatif* .text.*toml* .text.*miniz_oxide* .text.*flate2* .text.*json_patch* .text.*yasna*
      .text.*data_encoding*)
  }
}
INSERT AFTER .text;
