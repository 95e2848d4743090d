package config

import "math"

// ignoredSettings are the top-level keys of Kueue v0.19 that Usher does not honour, each with what to do instead.
func ignoredSettings() fields {
	var (
		str, strs rule = text.check, listOf(text.check)
		flag      rule = boolean.check
		count     rule = integer(0, math.MaxInt32).check
		port      rule = integer(0, math.MaxUint16).check
	)
	return fields{
		"webhook": ignored("use --webhook-listen and --webhook-cert-dir",
			object(fields{"host": str, "port": port, "certDir": str})),
		"internalCertManagement": ignored("the webhook's certificate comes from --webhook-cert-dir, and usher dev makes its own",
			object(fields{"enable": flag, "webhookServiceName": str, "webhookSecretName": str})),
		"tls": ignored("Usher's TLS versions and ciphers are not configurable",
			object(fields{"minVersion": str, "cipherSuites": strs, "curvePreferences": listOf(count)})),
		"health": ignored("/healthz and /readyz are served on --listen",
			object(fields{"healthProbeBindAddress": str, "readinessEndpointName": str, "livenessEndpointName": str})),
		"pprofBindAddress": ignored("use --pprof-listen", str),
		"visibilityServer": ignored("Kueue's visibility API is served on --kueue-api-listen",
			object(fields{"bindAddress": str, "bindPort": port})),
		"controller": ignored("Usher has no per-kind controllers to tune",
			object(fields{"groupKindConcurrency": mapOf(count), "cacheSyncTimeout": integer(0, math.MaxInt).check})),
		"multiKueue": ignored("Usher does not dispatch jobs to other clusters", multiKueueSettings()),
	}
}

func deviceClassMappings() rule {
	var str, strs rule = text.check, listOf(text.check)
	source := object(fields{"name": str, "driver": str, "deviceSelector": object(fields{"cel": object(fields{"expression": str})})})
	return ignored("Usher does not count devices claimed through DRA", listOf(object(fields{
		"name": str, "deviceClassNames": strs, "sources": listOf(object(fields{"counter": source, "capacity": source})),
	})))
}

func multiKueueSettings() rule {
	var str, flag, span rule = text.check, boolean.check, duration.check
	providers := listOf(object(fields{"name": str, "execConfig": object(fields{
		"apiVersion": str, "command": str, "args": listOf(str), "env": listOf(object(fields{"name": str, "value": str})),
		"installHint": str, "provideClusterInfo": flag, "interactiveMode": oneOf("Always", "IfAvailable", "Never").check,
	})}))
	return object(fields{
		"gcInterval": span, "workerLostTimeout": span, "origin": str, "dispatcherName": str,
		"externalFrameworks":          listOf(object(fields{"name": str})),
		"clusterProfile":              object(fields{"accessProviders": providers, "credentialsProviders": providers}),
		"incrementalDispatcherConfig": object(fields{"stepSize": integer(1, math.MaxInt32).check}),
	})
}
