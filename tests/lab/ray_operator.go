// This program runs KubeRay's own RayCluster and RayJob controllers.
// KubeRay's main program cannot be used, because its webhooks, which are off by default, do not compile beside Kueue.
package main

import (
	"flag"

	config "github.com/ray-project/kuberay/ray-operator/apis/config/v1alpha1"
	rayapi "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray"
	"k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

func main() {
	health := flag.String("health", "", "The address on which to serve /readyz.")
	flag.Parse()
	ctrl.SetLogger(zap.New())
	runtime.Must(rayapi.AddToScheme(scheme.Scheme))

	options := ctrl.Options{HealthProbeBindAddress: *health, Metrics: metrics.Options{BindAddress: "0"}}
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), options)
	runtime.Must(err)
	runtime.Must(manager.AddReadyzCheck("ping", healthz.Ping))
	ctx := ctrl.SetupSignalHandler()
	runtime.Must(ray.NewReconciler(ctx, manager, ray.RayClusterReconcilerOptions{}).SetupWithManager(manager, 4))
	jobs := ray.NewRayJobReconciler(ctx, manager, ray.RayJobReconcilerOptions{}, config.Configuration{})
	runtime.Must(jobs.SetupWithManager(manager, 4))
	runtime.Must(manager.Start(ctx))
}
