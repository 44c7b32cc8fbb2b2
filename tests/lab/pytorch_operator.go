// This program runs the training operator's own PyTorchJob controller, without its validating webhook.
// The operator's main program cannot be used, because it listens on every address and keeps its key in a fixed folder.
package main

import (
	"flag"

	kubeflow "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/kubeflow/training-operator/pkg/config"
	"github.com/kubeflow/training-operator/pkg/controller.v1/common"
	"github.com/kubeflow/training-operator/pkg/controller.v1/pytorch"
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
	config.Config.PyTorchInitContainerImage = config.PyTorchInitContainerImageDefault
	runtime.Must(kubeflow.AddToScheme(scheme.Scheme))

	options := ctrl.Options{HealthProbeBindAddress: *health, Metrics: metrics.Options{BindAddress: "0"}}
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), options)
	runtime.Must(err)
	runtime.Must(manager.AddReadyzCheck("ping", healthz.Ping))
	runtime.Must(pytorch.NewReconciler(manager, common.GenNonGangSchedulerSetupFunc()).SetupWithManager(manager, 4))
	runtime.Must(manager.Start(ctrl.SetupSignalHandler()))
}
