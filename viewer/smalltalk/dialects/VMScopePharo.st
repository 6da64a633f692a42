VMScopePharo comment: 'I am where Pharo differs from Squeak.'!

!VMScopePharo class methodsFor: 'dialect'!
fitsImage
	^ (VMScope global: #OpalCompiler) notNil
!
encode: aString
	^ aString utf8Encoded asString
!
decode: bytes
	^ bytes asByteArray utf8Decoded
!
evaluate: aString
	^ Smalltalk compiler evaluate: aString
!
sourceOf: aCompiledCode
	^ aCompiledCode sourceCode
!
rangeOfPC: pc in: aCompiledCode
	^ (aCompiledCode sourceNodeForPC: pc) sourceInterval
! !

!VMScopePharo methodsFor: 'Morphic'!
mouseWheel: anEvent
	(anEvent isUp or: [anEvent isDown]) ifTrue: [browser wheelAt: (self pointOf: anEvent) isUp: anEvent isUp]
!
keyStroke: anEvent
	"Keys that type nothing come only to #keyDown:."
!
keyDown: anEvent
	| index |
	index := #(#UP #DOWN #PRIOR #NEXT #RETURN) indexOf: anEvent key name asSymbol.
	index > 0 ifTrue: [browser keyValue: (#(30 31 11 12 13) at: index) withControl: false]
! !

