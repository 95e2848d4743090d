package install

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// These are the Helm chart's names.
const (
	webhookService    = "usher-webhooks"
	conversionService = "usher-conversion"

	webhookSecret  = "usher-webhooks-tls"
	kueueAPISecret = "usher-kueue-api-tls"
	passwordSecret = "usher-passwords"
)

// Release is an installation of the Helm chart.
type Release struct {
	Namespace string
	// ExternalCertificates are put in the Secrets by someone else.
	ExternalCertificates bool
	WithoutKueueAPI      bool
	// ConversionPort is that of the Service for the conversion webhook.
	ConversionPort int32
}

// Setup completes a release, and keeps it whole if it is run now and then. It installs the CRDs,
// issues or rotates the certificates, and has the API server trust them.
func Setup(ctx context.Context, cluster *rest.Config, release Release) error {
	namespace := release.Namespace
	client, err := kubernetes.NewForConfig(unthrottled(cluster))
	if err != nil {
		return err
	}
	objects, err := dynamic.NewForConfig(unthrottled(cluster))
	if err != nil {
		return err
	}
	bundleOf := func(secret string, services ...string) (bundle []byte, err error) {
		secrets := client.CoreV1().Secrets(namespace)
		if release.ExternalCertificates {
			bundle, err = awaitBundle(ctx, secrets, secret)
		} else {
			for i := range services {
				services[i] += "." + namespace + ".svc"
			}
			bundle, err = keepCertificate(ctx, secrets, secret, services)
		}
		if err != nil {
			return nil, fmt.Errorf("the certificate in Secret %s/%s: %w", namespace, secret, err)
		}
		return bundle, nil
	}
	webhooks, err := bundleOf(webhookSecret, webhookService, conversionService)
	if err != nil {
		return err
	}
	// Trouble with one of these must not keep a new certificate from the others.
	errs := []error{trustWebhooks(ctx, objects, webhooks)}
	if !release.WithoutKueueAPI {
		kueueAPI, err := bundleOf(kueueAPISecret, visibilityService)
		if err == nil {
			err = trustKueueAPI(ctx, objects, namespace, kueueAPI)
		}
		errs = append(errs, err)
	}
	converter := Converter{Namespace: namespace, Port: release.ConversionPort, CABundle: webhooks}
	return errors.Join(append(errs, CRDs(ctx, cluster, converter), ArmadaCRD(ctx, cluster))...)
}

func keepCertificate(ctx context.Context, secrets corev1client.SecretInterface, secretName string, hosts []string) (bundle []byte, _ error) {
	err := keepSecret(ctx, secrets, secretName, corev1.SecretTypeTLS, func(data map[string][]byte) (map[string][]byte, error) {
		data, err := rotate(data, hosts, time.Now())
		bundle = data[bundleKey]
		return data, err
	})
	return bundle, err
}

func awaitBundle(ctx context.Context, secrets corev1client.SecretInterface, secretName string) (bundle []byte, _ error) {
	err := eventually(ctx, func(ctx context.Context) error {
		secret, err := secrets.Get(ctx, secretName, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("%w; nothing has issued it yet", err)
		}
		if bundle = secret.Data[bundleKey]; len(bundle) == 0 {
			return fmt.Errorf("it has no %s, with which the API server would verify it", bundleKey)
		}
		return nil
	})
	return bundle, err
}

// Passwords makes one for each of the keys that the chart's Secret for its bundled stores lacks.
func Passwords(ctx context.Context, cluster *rest.Config, namespace string, keys []string) error {
	client, err := kubernetes.NewForConfig(cluster)
	if err != nil {
		return err
	}
	err = keepSecret(ctx, client.CoreV1().Secrets(namespace), passwordSecret, corev1.SecretTypeOpaque, func(data map[string][]byte) (map[string][]byte, error) {
		for _, key := range keys {
			if len(data[key]) == 0 {
				data[key] = []byte("U" + rand.Text()) // NATS would read one that begins with a digit as a number
			}
		}
		return data, nil
	})
	if err != nil {
		return fmt.Errorf("the passwords in Secret %s/%s: %w", namespace, passwordSecret, err)
	}
	return nil
}

// keepSecret writes what change makes of a Secret's data, if that differs. It starts again if someone else was quicker.
func keepSecret(ctx context.Context, secrets corev1client.SecretInterface, secretName string, kind corev1.SecretType,
	change func(map[string][]byte) (map[string][]byte, error),
) error {
	for {
		stored, err := secrets.Get(ctx, secretName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			stored = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: secretName, Labels: map[string]string{managedByLabel: name}}, Type: kind}
		} else if err != nil {
			return err
		}
		wanted := stored.DeepCopy()
		if wanted.Data == nil {
			wanted.Data = map[string][]byte{}
		}
		switch wanted.Data, err = change(wanted.Data); {
		case err != nil || reflect.DeepEqual(wanted.Data, stored.Data):
			return err
		case stored.UID == "":
			_, err = secrets.Create(ctx, wanted, metav1.CreateOptions{FieldManager: name})
		default:
			_, err = secrets.Update(ctx, wanted, metav1.UpdateOptions{FieldManager: name})
		}
		if err == nil {
			slog.Info("wrote a Secret", "name", secretName)
		}
		if !apierrors.IsAlreadyExists(err) && !apierrors.IsConflict(err) {
			return err
		}
	}
}
