package kube

// The ConfigMap in kube-system in which the API server tells the APIs behind it how to recognise it.
const (
	FrontProxySettings = "extension-apiserver-authentication"
	// FrontProxyCA is the key of the authorities. A cluster without it can have no such API.
	FrontProxyCA = "requestheader-client-ca-file"
)
