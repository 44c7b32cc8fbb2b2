{{/* Not empty if the scope names its namespaces, with no glob. */}}
{{- define "kueue-gc.hasPlainNamespaces" -}}
{{- $namespaces := ((include "kueue-gc.config" . | fromYaml).scope | default dict).namespaces }}
{{- if and $namespaces (not (regexMatch `[*?\[]` (join "," $namespaces))) }}true{{ end }}
{{- end }}

{{/* Empty if the collector has only Roles. */}}
{{- define "kueue-gc.hasClusterRole" -}}
{{- if or (include "kueue-gc.config" . | fromYaml).audit.enabled (not (include "kueue-gc.hasPlainNamespaces" .)) }}true{{ end }}
{{- end }}

{{/* Not empty for a daemon that would have to look for other daemons' Leases before it deletes, and may not. */}}
{{- define "kueue-gc.isStandalone" -}}
{{- if not (or (include "kueue-gc.config" . | fromYaml).leaderElection.enabled (include "kueue-gc.hasClusterRole" .)) }}true{{ end }}
{{- end }}

{{/* What any sweep reads: Workloads, and whatever can own one. */}}
{{- define "kueue-gc.readRules" -}}
{{- $resources := dict
  "" (list "pods")
  "apps" (list "statefulsets")
  "batch" (list "jobs")
  "jobset.x-k8s.io" (list "jobsets")
  "kubeflow.org" (list "jaxjobs" "mpijobs" "paddlejobs" "pytorchjobs" "tfjobs" "xgboostjobs")
  "kueue.x-k8s.io" (list "workloads")
  "leaderworkerset.x-k8s.io" (list "leaderworkersets")
  "ray.io" (list "rayclusters" "rayjobs" "rayservices")
  "sparkoperator.k8s.io" (list "sparkapplications")
  "trainer.kubeflow.org" (list "trainjobs")
  "workload.codeflare.dev" (list "appwrappers") }}
{{- range (include "kueue-gc.config" . | fromYaml).ownerKinds }}
{{- $kind := splitList "." .kind | first }}
{{- $plural := get ($.Values.rbac.plurals | default dict) (print $kind "." .group) | default (include "kueue-gc.plural" $kind) }}
{{- if or (contains "*" (print .group $plural)) (and (not .group) (eq $plural "secrets")) }}
{{- fail (printf "config.ownerKinds: the chart grants no wildcard and no Secrets; remove or correct %s" .kind) }}
{{- end }}
{{- $_ := set $resources .group (append (get $resources .group | default list) $plural | uniq) }}
{{- end }}
{{- range $group, $plurals := $resources }}
- apiGroups: [{{ quote $group }}]
  resources: {{ toJson $plurals }}
  verbs: [get, list, watch]
{{- end }}
{{- end }}

{{/* A render cannot ask the cluster, or it would differ from one run to the next. */}}
{{- define "kueue-gc.plural" -}}
{{- $word := lower . }}
{{- if regexMatch "(s|x|z|ch|sh)$" $word }}{{ $word }}es
{{- else if regexMatch "[^aeiou]y$" $word }}{{ trimSuffix "y" $word }}ies
{{- else }}{{ $word }}s
{{- end }}
{{- end }}

{{/* In the same role as the reads: applying a dry run over an armed install then revokes it, with no pruning. */}}
{{- define "kueue-gc.writeRules" -}}
{{- $config := include "kueue-gc.config" . | fromYaml }}
{{- if not $config.dryRun }}
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads]
  verbs: [delete{{ if ne (toJson ($config.orphans | default dict).releaseFinalizers) "false" }}, patch{{ end }}]
{{- end }}
{{- end }}

{{/* Takes root, name, and either a namespace or clusterScoped; role, if it has another name; and account, if not the pod's. */}}
{{- define "kueue-gc.binding" -}}
{{- $kind := .clusterScoped | default false | ternary "ClusterRole" "Role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "kueue-gc.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .role | default .name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ .account | default (include "kueue-gc.serviceAccount" .root) | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
