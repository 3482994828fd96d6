package fsguard

import "context"

// warnOfExposure tells the owner of rules that show what earlier rules hide.
func (w *Workspace) warnOfExposure(ctx context.Context) {
	for _, warning := range exposureWarnings(ctx, w.config.Folder, w.Rules(), maxExposureEntries) {
		w.warn(warning)
	}
}
