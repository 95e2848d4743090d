package kubelet

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
)

var errMissing = errors.New("is missing")

// missing says what the pod waits for before it can start.
func (p *pod) missing() error {
	var errs []error
	for _, volume := range p.Spec.Volumes {
		_, err := p.filesOf(volume)
		errs = append(errs, err)
	}
	for _, container := range p.Spec.Containers {
		_, err := p.variablesOf(container)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (p *pod) variablesOf(container corev1.Container) (map[string]string, error) {
	variables := map[string]string{}
	for _, v := range container.Env {
		if variables[v.Name] = v.Value; v.ValueFrom != nil {
			from := v.ValueFrom.SecretKeyRef
			files, err := p.secret(from.Name, corev1.KeyToPath{Key: from.Key, Path: v.Name})
			if err != nil {
				return nil, err
			}
			variables[v.Name] = string(files[v.Name])
		}
	}
	return variables, nil
}

func (p *pod) filesOf(volume corev1.Volume) (map[string][]byte, error) {
	files := map[string][]byte{}
	switch {
	case volume.Secret != nil:
		return p.secret(volume.Secret.SecretName, volume.Secret.Items...)
	case volume.ConfigMap != nil:
		configMap := p.kubelet.configMaps.Get(p.Namespace, volume.ConfigMap.Name)
		if configMap == nil {
			return nil, fmt.Errorf("ConfigMap %s %w", volume.ConfigMap.Name, errMissing)
		}
		for name, text := range configMap.Data {
			files[name] = []byte(text)
		}
	}
	return files, nil
}

// secret returns those items or, with none, all.
func (p *pod) secret(name string, items ...corev1.KeyToPath) (map[string][]byte, error) {
	secret := p.kubelet.secrets.Get(p.Namespace, name)
	if secret == nil {
		return nil, fmt.Errorf("secret %s %w", name, errMissing)
	} else if len(items) == 0 {
		return secret.Data, nil
	}
	files := map[string][]byte{}
	for _, item := range items {
		if files[item.Path] = secret.Data[item.Key]; files[item.Path] == nil {
			return nil, fmt.Errorf("key %s of Secret %s %w", item.Key, name, errMissing)
		}
	}
	return files, nil
}

// dirOf returns where a volume is. A claim outlasts the pod.
func (p *pod) dirOf(name string) string {
	for _, volume := range p.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; volume.Name == name && claim != nil {
			return filepath.Join(p.kubelet.dir, claim.ClaimName)
		}
	}
	return filepath.Join(p.dir, name)
}

// writeVolumes brings the mounted files up to date.
func (p *pod) writeVolumes() error {
	for _, volume := range p.Spec.Volumes {
		files, err := p.filesOf(volume)
		if err != nil {
			return err
		}
		dir := p.dirOf(volume.Name)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		for name, data := range files {
			path := filepath.Join(dir, name)
			if old, _ := os.ReadFile(path); !bytes.Equal(old, data) {
				if err := errors.Join(os.WriteFile(path+"~", data, 0o600), os.Rename(path+"~", path)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
