package armadatest

// Option makes a server differ from the default.
type Option func(*settings)

type settings struct {
	tls           bool
	strict        bool
	without       string // a service
	older, newer  bool
	retryPolicies []string

	user, password, token string
	issuer                *Issuer
	readOnly              bool
}

// Reconfigure applies options to a running server, as a rotation or an upgrade would. It cannot turn TLS on.
func (s *Server) Reconfigure(options ...Option) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, option := range options {
		option(&s.settings)
	}
}

// TLS serves with a certificate that the CAFile of Config verifies.
func TLS() Option { return func(s *settings) { s.tls = true } }

// Strict has the AlreadyExists and NotFound that Armada's handlers declare, and its Postgres store never causes.
func Strict() Option { return func(s *settings) { s.strict = true } }

// OnlySubmit is an Armada from before QueueService.
func OnlySubmit() Option { return func(s *settings) { s.without = QueueService } }

// OnlyQueueService is an Armada that has dropped the deprecated twins.
func OnlyQueueService() Option { return func(s *settings) { s.without = Submit } }

// Older silently drops labels, cordons, resource limits and retry policies.
func Older() Option { return func(s *settings) { s.older, s.newer = true, false } }

// Newer stores and returns a field that our proto lacks. See SetFutureField.
func Newer() Option { return func(s *settings) { s.older, s.newer = false, true } }

// RetryPolicies are the ones that exist. By default there are none.
func RetryPolicies(names ...string) Option { return func(s *settings) { s.retryPolicies = names } }

// BasicAuth accepts one user. Like Token and OIDC, it ends anonymous access.
func BasicAuth(user, password string) Option {
	return func(s *settings) { s.user, s.password = user, password }
}

// Token accepts one bearer token, as the user "bearer".
func Token(token string) Option { return func(s *settings) { s.token = token } }

// OIDC accepts the tokens of an issuer, as the user that is their client's ID.
func OIDC(issuer *Issuer) Option { return func(s *settings) { s.issuer = issuer } }

// ReadOnly takes create_queue and delete_queue from every caller, or gives them back.
func ReadOnly(on bool) Option { return func(s *settings) { s.readOnly = on } }
