VMScopePlace comment: 'I am what a VMScopeBrowser shows at one moment: the query of each pane. I never change, so back and forward only have to keep me.'!

!VMScopePlace methodsFor: 'accessing'!
list
	^ list ifNil: ['code']
!
selection
	"Answer the key of the chosen row of the list, or nil."

	^ selection
!
histogram
	^ histogram ifNil: ['histogram']
!
listing
	"Answer nil until some code has been chosen."

	^ listing
!
regions
	^ listing isNil ifTrue: [nil] ifFalse: [VMScopeTable view: 'regions' like: listing]
! !

!VMScopePlace methodsFor: 'moving'!
following: aKey
	"Answer the place where the key of a row leads. Its view decides which pane shows it."

	| view |
	view := aKey copyUpTo: $?.
	view = 'histogram' ifTrue: [^ self copy setHistogram: aKey].
	(VMScopeListing takes: aKey) ifTrue: [^ self copy setListing: aKey].
	^ self copy setList: aKey
!
choosing: aKey
	"The same, for a row of the list."

	^ (self following: aKey) setSelection: aKey
!
zoomedFrom: start to: end
	^ self following: (VMScopeTable
		query: (VMScopeTable view: 'histogram' like: self histogram)
		with: {'start=' , start printString. 'end=' , end printString})
!
isSameAs: aPlace
	^ self list = aPlace list and: [self histogram = aPlace histogram and: [listing = aPlace listing]]
! !

!VMScopePlace methodsFor: 'private'!
setList: aQuery
	list := aQuery
!
setSelection: aKey
	selection := aKey
!
setHistogram: aQuery
	histogram := aQuery
!
setListing: aQuery
	| whole |
	whole := VMScopeTable view: 'histogram' like: aQuery.
	whole = (VMScopeTable view: 'histogram' like: self histogram) ifFalse: [histogram := whole].
	listing := aQuery
! !

